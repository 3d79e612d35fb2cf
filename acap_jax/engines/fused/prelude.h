// Scalar types and functions, for every target. They have no branches that a compiler could not
// turn into selects, so that a loop over lanes becomes vector code.
typedef float sf;
typedef int si;
typedef unsigned su;
typedef bool sb;

template <class To, class From> INLINE To bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

INLINE sb mask_of(sb holds) { return holds; }
INLINE sb negated(sb mask) { return !mask; }
INLINE sb anywhere(sb mask) { return mask; }
template <class T> INLINE T choose(sb mask, T yes, T no) { return mask ? yes : no; }

#define NOT_A_NUMBER bits<sf>(0x7fc00000u)
#define UNBOUNDED bits<sf>(0x7f800000u)

template <class T> INLINE T plain_maximum(T a, T b) { return a > b ? a : b; }
template <class T> INLINE T plain_minimum(T a, T b) { return a < b ? a : b; }

#if __CUDA_ARCH__ >= 800
INLINE sf plain_maximum(sf a, sf b) { asm("max.NaN.ftz.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b)); return a; }
INLINE sf plain_minimum(sf a, sf b) { asm("min.NaN.ftz.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b)); return a; }
template <class U> INLINE sf maximum(sf a, sf b) { return plain_maximum(a, b); }
template <class U> INLINE sf minimum(sf a, sf b) { return plain_minimum(a, b); }
#else
// NaN wins, and -0 is below 0. The two orders of comparing differ in just those cases.
template <class U, class F> INLINE F minimum(F a, F b) {
  return bits<F>(bits<U>(plain_minimum(a, b)) | bits<U>(plain_minimum(b, a)));
}
template <class U, class F> INLINE F maximum(F a, F b) {
  U one = bits<U>(plain_maximum(a, b)), other = bits<U>(plain_maximum(b, a));
  return bits<F>((one & other) | ((one | other) & 0x7fffffffu));
}
#endif

// Dividing by zero gives all ones, and leaves the numerator over.
INLINE si quotient(si a, si b) { return b == 0 ? -1 : b == -1 ? (si)-(su)a : a / b; }
INLINE su quotient(su a, su b) { return b == 0 ? ~0u : a / b; }
INLINE si leftover(si a, si b) { return b == 0 ? a : b == -1 ? 0 : a % b; }
INLINE su leftover(su a, su b) { return b == 0 ? a : a % b; }
INLINE si high_word(si a, si b) { return (long long)a * b >> 32; }
INLINE su high_word(su a, su b) { return (unsigned long long)a * b >> 32; }
template <class T> INLINE T sign(T x) { return x > T(0) ? T(1) : x < T(0) ? T(-1) : x; }
template <class T> INLINE sf to_float(T x) { return (sf)x; }
INLINE sf inverse_root(sf x) { return 1 / sqrtf(x); }
INLINE sf magnitude(sf x) { return fabsf(x); }
INLINE si truncated(sf x) { return (si)x; }

#ifdef __CUDACC__
INLINE si to_signed(sf x) { return __float2int_rz(x); }
INLINE su to_unsigned(sf x) { return __float2uint_rz(x); }
INLINE si set_bits(su x) { return __popc(x); }
INLINE si leading_zeros(su x) { return __clz(x); }
INLINE sf exponential(sf x) { return expf(x); }
INLINE sf logarithm(sf x) { return logf(x); }
#else
// Conversions saturate, and take NaN to zero, as a GPU's do.
INLINE si to_signed(sf x) {
  sf above = x > -0x1p31f ? x : -0x1p31f;
  si whole = (si)(above < 0x1.fffffep30f ? above : 0x1.fffffep30f);
  return x != x ? 0 : x >= 0x1p31f ? 0x7fffffff : whole;
}
INLINE su to_unsigned(sf x) { return x >= 0x1p32f ? ~0u : x > 0 ? (su)x : 0; }

INLINE si set_bits(su x) { return __builtin_popcount(x); }
INLINE si leading_zeros(su x) { return x ? __builtin_clz(x) : 32; }

// The C library's exp and log would be called once for each lane. These are good to about 1 ulp.
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 0x1.7f7d1cp-20f

// e^x = 2^n e^r with |r| <= ln(2) / 2, by Taylor's series.
INLINE sf exponential(sf x) {
  sf above = x > -104 ? x : -104, y = above < 89 ? above : 89;
  sf n = rintf(y * 1.44269504f), r = y - n * LN2_HIGH - n * LN2_LOW;
  sf tail = 1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)))));
  si half = (si)n >> 1;
  sf result = (1 + (r + r * r * tail)) * bits<sf>((half + 127) << 23) * bits<sf>(((si)n - half + 127) << 23);
  return x != x ? x : result;
}

// ln x = n ln(2) + ln(1 + f), and ln(1 + f) = 2 atanh(s) with s = f / (2 + f), by its series.
INLINE sf logarithm(sf x) {
  si n = (si)(bits<su>(x) - 0x3f3504f3u) >> 23;
  sf f = bits<sf>(bits<su>(x) - ((su)n << 23)) - 1, s = f / (2 + f), q = s * s, square = f * f / 2;
  sf tail = q * (2.f / 3 + q * (2.f / 5 + q * (2.f / 7 + q * (2.f / 9))));
  sf result = n * LN2_HIGH + (f - (square - (s * (square + tail) + n * LN2_LOW)));
  sf odd = x == 0 ? -UNBOUNDED : x < 0 ? NOT_A_NUMBER : x;
  return (x > 0) & (x < UNBOUNDED) ? result : odd;
}
#endif

INLINE sf logistic(sf x) { return 1 / (1 + exponential(-x)); }

// Near 0, where the ratio would lose its digits, Lambert's continued fraction takes over.
INLINE sf hyperbolic_tangent(sf x) {
  sf q = x * x, near = x - x * q * (315 + 14 * q) / (945 + q * (420 + 15 * q));
  sf far = copysignf(1 - 2 / (exponential(2 * fabsf(x)) + 1), x);
  return x == 0 ? x : q < 0.5f ? near : far;
}

// The ratio undoes the rounding of 1 + x.
INLINE sf log_one_plus(sf x) {
  sf sum = 1 + x, result = logarithm(sum) * (x / (sum - 1));
  return (sum == 1) | (x == UNBOUNDED) ? x : result;
}

// Horner's rule, from the highest power. With a loop over an array, GCC would make no vector code.
template <class... Lower> INLINE sf polynomial(sf x, sf sum, Lower... lower) {
  ((sum = sum * x + lower), ...);
  return sum;
}

// The single-precision approximation of Giles, "Approximating the erfinv function", as in XLA.
// It is given w = -ln(1 - x^2).
INLINE sf inverse_erf(sf x, sf w) {
  sf near = polynomial(w - 2.5f, 2.81022636e-08f, 3.43273939e-07f, -3.5233877e-06f, -4.39150654e-06f,
      0.00021858087f, -0.00125372503f, -0.00417768164f, 0.246640727f, 1.50140941f);
  sf far = polynomial(sqrtf(w) - 3, -0.000200214257f, 0.000100950558f, 0.00134934322f, -0.00367342844f,
      0.00573950773f, -0.0076224613f, 0.00943887047f, 1.00167406f, 2.83297682f);
  return x * (fabsf(x) == 1 ? UNBOUNDED : w < 5 ? near : far);
}
