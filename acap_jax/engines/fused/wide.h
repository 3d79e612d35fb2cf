// Functions that the C library would work out one lane at a time. They run in double precision, so
// that they nearly always round as it does, and they leave unusual arguments to it.
typedef double vd __attribute__((vector_size(8 * LANES)));
typedef unsigned long long vd_bits __attribute__((vector_size(8 * LANES)));
#define WIDE(x) __builtin_convertvector(x, vd)
#define NARROW(x) __builtin_convertvector(x, vf)
#define UNLESS(usual, result, otherwise) \
  if (anywhere(negated(usual))) EACH_LANE if (!usual[lane]) result[lane] = otherwise
#define LN2 0.6931471805599453
#define PI 3.141592653589793

INLINE vb between(vf x, sf low, sf high) { return mask_of(x > low) & mask_of(x < high); }
INLINE vd nearest_whole(const vd& x) { return x + 0x1.8p52 - 0x1.8p52; }

// The sum of term(n) x^n for n below `count`. Even and odd terms apart halve the wait for it.
template <int count, class Term> INLINE vd series(const vd& x, Term term) {
  vd square = x * x, even = term(count - 2) - vd(), odd = term(count - 1) - vd();
  UNROLL for (int n = count - 4; n >= 0; n -= 2) even = even * square + term(n), odd = odd * square + term(n + 1);
  return even + odd * x;
}
INLINE double factorial(int n) {
  double product = 1;
  UNROLL for (int k = 2; k <= 16; k++) product *= k <= n ? k : 1;
  return product;
}

// As `logarithm`, for a positive x.
INLINE vd wide_logarithm(const vd& x) {
  vd_bits exponent = ((vd_bits)x + (0x3ff0000000000000 - 0x3fe6a09e667f3bcd)) >> 52;
  vd f = (vd)((vd_bits)x - ((exponent - 1023) << 52)) - 1, s = f / (2 + f);
  vd sum = series<8>(s * s, [](int n) { return 2. / (2 * n + 1); });
  return ((vd)(exponent | 0x4330000000000000) - (0x1p52 + 1023)) * LN2 + s * sum;
}

OUTLINE vf power(vf x, vf y) {
  vd z = WIDE(y) * wide_logarithm(WIDE(x)), n = nearest_whole(z * (1 / LN2)), r = z - n * LN2;
  vd sum = series<10>(r, [](int k) { return 1 / factorial(k); });
  vf result = NARROW(sum * (vd)((vd_bits)(n + (0x1p52 + 1023)) << 52));
  vb usual = between(x, 0x1p-126f, UNBOUNDED) & between(NARROW(z), -100, 100);
  UNLESS(usual, result, powf(x[lane], y[lane]));
  return result;
}

// Stirling's series at x + 8, brought back by the recurrence.
OUTLINE vf log_gamma(vf x) {
  vd z = WIDE(x), product = z;
  UNROLL for (int n = 1; n < 8; n++) product *= z + (double)n;
  z += 8;
  vd r = 1 / z, q = r * r, tail = r * (1. / 12 - q * (1. / 360 - q * (1. / 1260 - q * (1. / 1680))));
  vf result = NARROW((z - 0.5) * wide_logarithm(z) - z + 0.9189385332046727 + tail - wide_logarithm(product));
  result = choose(mask_of(x == 1) | mask_of(x == 2), vf(), result);
  vb usual = between(x, 0x1p-126f, 1e30f);
  UNLESS(usual, result, lgammaf(x[lane]));
  return result;
}

// sin(x + shift pi) = +-sin(r) with |r| <= pi / 2, by Taylor's series.
INLINE vf shifted_sine(vf x, double shift) {
  vd n = nearest_whole(WIDE(x) * (1 / PI) + shift), r = WIDE(x) - (n - shift) * PI;
  vd sum = series<8>(-r * r, [](int k) { return 1 / factorial(2 * k + 1); });
  return NARROW((vd)((vd_bits)(r * sum) ^ (vd_bits)(n + 0x1.8p52) << 63));
}

OUTLINE vf sine(vf x) {
  vf result = shifted_sine(x, 0);
  vb usual = between(x, -1e4f, 1e4f);
  UNLESS(usual, result, sinf(x[lane]));
  return result;
}

OUTLINE vf cosine(vf x) {
  vf result = shifted_sine(x, 0.5);
  vb usual = between(x, -1e4f, 1e4f);
  UNLESS(usual, result, cosf(x[lane]));
  return result;
}

// A value must not depend on whether all lanes share it.
INLINE sf power(sf x, sf y) { return power(spread(x), spread(y))[0]; }
INLINE sf log_gamma(sf x) { return log_gamma(spread(x))[0]; }
INLINE sf sine(sf x) { return sine(spread(x))[0]; }
INLINE sf cosine(sf x) { return cosine(spread(x))[0]; }
