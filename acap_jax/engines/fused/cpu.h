// LANES replicas in lockstep, in the vector extensions that GCC and Clang share.
// A buffer's `stride` is 0 if it is shared, 1 if interleaved, and otherwise the size of one copy.
#include <math.h>
#include <string.h>
#include <utility>

#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 16")
// A jump that costs nothing. GCC's time grows with the square of a run of statements without one.
#ifdef __clang__
#define NEW_RUN
#else
#define NEW_RUN { __label__ next; asm goto("" :::: next); next:; }
#endif
#include "prelude.h"

template <int n> struct Words { typedef si type __attribute__((vector_size(4 * n))); };
typedef Words<LANES>::type vi, vb;
typedef sf vf __attribute__((vector_size(4 * LANES)));
typedef su vu __attribute__((vector_size(4 * LANES)));
typedef unsigned long long vwide __attribute__((vector_size(4 * LANES)));

#define EACH_LANE for (int lane = 0; lane < LANES; lane++)
#define LANEWISE(Result, function, ...) lanewise_##function<Result>(__VA_ARGS__)
#define DEFINE_LANEWISE(HOW, function)                                        \
  template <class R, class... V> HOW R lanewise_##function(V... operands) {   \
    R result;                                                                 \
    _Pragma("omp simd") EACH_LANE result[lane] = function(operands[lane]...); \
    return result;                                                            \
  }
#include "functions.h"

INLINE vi spread(si x) { return x - vi(); }
INLINE vu spread(su x) { return x - vu(); }
INLINE vf spread(sf x) { return x - vf(); }
INLINE vb spread(sb x) { return spread(-(si)x); }

// Masks are kept as plain words. Where GCC can see that they came from comparisons, it works out
// some of their combinations one lane at a time, and takes minutes to compile that.
INLINE vb mask_of(vb holds) {
#if defined(__AVX512F__) && !defined(__clang__)
  asm("" : "+v"(holds));
#endif
  return holds;
}
INLINE vb negated(vb mask) { return ~mask; }
template <class V> INLINE V choose(vb mask, V yes, V no) { return (V)((((vi)yes ^ (vi)no) & mask) ^ (vi)no); }

template <class F> INLINE F ratio(F a, F b) { return a / b; }
INLINE vi truncated(vf x) { return __builtin_convertvector(x, vi); }
INLINE vf to_float(vi x) { return __builtin_convertvector(x, vf); }
INLINE vf to_float(vu x) { return __builtin_convertvector(x, vf); }

INLINE vf magnitude(vf x) { return (vf)((vu)x & 0x7fffffff); }

#ifdef __AVX2__  // GCC often takes a comparison and a blend for these
#define AS_INSTRUCTION(V, function, name) \
  template <> inline V function(V a, V b) { asm(name " %2, %1, %0" : "=v"(a) : "v"(a), "vm"(b)); return a; }
AS_INSTRUCTION(vf, plain_maximum, "vmaxps")
AS_INSTRUCTION(vf, plain_minimum, "vminps")
AS_INSTRUCTION(vi, plain_maximum, "vpmaxsd")
AS_INSTRUCTION(vi, plain_minimum, "vpminsd")
#endif

// The 64-bit products of the even words. GCC does not find this instruction by itself.
INLINE vwide even_products(vwide a, vwide b) {
#ifdef __AVX2__
  asm("vpmuludq %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
#else
  return (a & 0xffffffff) * (b & 0xffffffff);
#endif
}
INLINE vu high_word(vu a, vu b) {
  vwide even = even_products((vwide)a, (vwide)b), odd = even_products((vwide)a >> 32, (vwide)b >> 32);
#ifdef __AVX512F__
  asm("vpshufd $0xf5, %1, %0%{%2%}" : "+v"(odd) : "v"(even), "Yk"((unsigned short)0x5555));
  return (vu)odd;
#else
  return (vu)(even >> 32 | odd & 0xffffffff00000000);
#endif
}

INLINE bool anywhere(vb mask) {
  si any = 0;
  _Pragma("omp simd reduction(| : any)") EACH_LANE any |= mask[lane];
  return any;
}

#include "wide.h"

template <int n> INLINE auto words_at(const si* at) {
  typename Words<n>::type words;
  memcpy(&words, at, sizeof words);
  return words;
}

template <int n> using Count = std::make_integer_sequence<int, n>;
template <class V, int... n> INLINE auto joined(V a, V b, std::integer_sequence<int, n...>) {
  return __builtin_shufflevector(a, b, n...);
}
// The even or the odd blocks of four words, of a and then of b.
template <int odd, int... n> INLINE vi every_other_block(vi a, vi b, std::integer_sequence<int, n...>) {
  return __builtin_shufflevector(a, b, (8 * (n / 4) + 4 * odd + n % 4)...);
}
// Within each block, the even or the odd words of a and then of b.
template <int odd, int... n> INLINE vi every_other_word(vi a, vi b, std::integer_sequence<int, n...>) {
  return (vi)__builtin_shufflevector((vf)a, (vf)b, (4 * (n / 4) + n % 4 / 2 * LANES + n % 2 * 2 + odd)...);
}
template <int... n> INLINE vi lane_numbers(std::integer_sequence<int, n...>) { return vi{n...}; }

// Scalar code reads lanes quickest from memory; the compiler would extract them one by one.
struct Lanes {
  vi all;
  __attribute__((always_inline)) Lanes(vi words) : all(words) { asm("" : "+m"(all)); }
  __attribute__((always_inline)) long operator[](int lane) const { return ((const si*)&all)[lane]; }
};

template <int stride> INLINE vi in_own_copies(vi index) { return index + stride * lane_numbers(Count<LANES>()); }

// Only shared and interleaved words are loaded singly, and at the same index in every lane.
template <int stride> INLINE auto load(const si* at, si index) {
  if constexpr (stride == 0) return at[index];
  else return words_at<LANES>(at + index * LANES);
}

// The rows of every fourth lane, end to end.
template <int width, int rows> INLINE auto rows_from(const si* at, const Lanes& places, int lane) {
  if constexpr (rows == 1) return words_at<width>(at + places[lane]);
  else return joined(rows_from<width, rows / 2>(at, places, lane), rows_from<width, rows / 2>(at, places, lane + 2 * rows),
                     Count<rows * width>());
}

template <int width> struct Row { vi word[width]; };

template <int count, bool by_blocks> INLINE Row<count> transposed(Row<count> row) {
  UNROLL for (int done = 1; done < count; done *= 2) {
    Row<count> before = row;
    UNROLL for (int n = 0; n < count / 2; n++) {
      vi a = before.word[2 * n], b = before.word[2 * n + 1];
      if constexpr (by_blocks) row.word[n] = every_other_block<0>(a, b, Count<LANES>()), row.word[n + count / 2] = every_other_block<1>(a, b, Count<LANES>());
      else row.word[n] = every_other_word<0>(a, b, Count<LANES>()), row.word[n + count / 2] = every_other_word<1>(a, b, Count<LANES>());
    }
  }
  return row;
}

// Each lane's row, transposed: first by blocks of four words, then within them.
template <int stride, int width> INLINE Row<width> load_row(const si* at, vi index) {
  constexpr int blocks = width / 4, rows = LANES / width;
  Lanes places = in_own_copies<stride>(index);
  Row<blocks> fourths[4];
  UNROLL for (int lane = 0; lane < 4; lane++) {
    UNROLL for (int n = 0; n < blocks; n++) fourths[lane].word[n] = rows_from<width, rows>(at, places, lane + 4 * n * rows);
    fourths[lane] = transposed<blocks, true>(fourths[lane]);
  }
  Row<width> row;
  UNROLL for (int n = 0; n < blocks; n++) {
    Row<4> four = transposed<4, false>({{fourths[0].word[n], fourths[1].word[n], fourths[2].word[n], fourths[3].word[n]}});
    UNROLL for (int word = 0; word < 4; word++) row.word[4 * n + word] = four.word[word];
  }
  return row;
}

// Inlined, a few dozen of these take GCC ten seconds.
template <int stride, int width> OUTLINE Row<width> load_row_apart(const si* at, vi index) { return load_row<stride, width>(at, index); }

// Word by word, since a wider load would wait for a store that has just been made there.
template <int count> INLINE auto words_from(const si* at, const Lanes& places, int lane) {
  if constexpr (count == 4) return Words<4>::type{at[places[lane]], at[places[lane + 1]], at[places[lane + 2]], at[places[lane + 3]]};
  else return joined(words_from<count / 2>(at, places, lane), words_from<count / 2>(at, places, lane + count / 2), Count<count>());
}
OUTLINE vi load_lanes(const si* at, vi in_copies) { return words_from<LANES>(at, in_copies, 0); }
template <int stride> INLINE vi load_scattered(const si* at, vi index) { return load_lanes(at, in_own_copies<stride>(index)); }

// A lane that is masked off writes to the spare words after its table, which saves a branch.
template <int spare, class Mask> INLINE vi unless_masked(vi index, Mask mask) { return choose(mask, index, spread(spare)); }
template <int spare, class Mask> INLINE vi unless_masked(si index, Mask mask) { return unless_masked<spare>(spread(index), mask); }

// These too are called. Inlined, they compile slowly and run no faster.
OUTLINE void store_lanes(si* at, vi in_copies, vi value) {
  Lanes places(in_copies), values(value);
  UNROLL EACH_LANE at[places[lane]] = values[lane];
}
OUTLINE void increase_lanes(si* at, vi in_copies, vi value) {
  Lanes places(in_copies), values(value);
  UNROLL EACH_LANE at[places[lane]] += (si)values[lane];
}
template <int... n> INLINE auto interleaved(vi a, vi b, std::integer_sequence<int, n...>) {
  return Row<2>{{__builtin_shufflevector(a, b, (n / 2 + n % 2 * LANES)...),
                 __builtin_shufflevector(a, b, (n / 2 + n % 2 * LANES + LANES / 2)...)}};
}
OUTLINE void increase_lanes(si* at, vi in_copies, vi first, vi second) {
  Lanes places(in_copies);
  Row<2> pairs = interleaved(first, second, Count<LANES>());
  asm("" : "+m"(pairs));
  UNROLL EACH_LANE {
    auto sum = words_at<2>(at + places[lane]) + words_at<2>((const si*)&pairs + 2 * lane);
    memcpy(at + places[lane], &sum, sizeof sum);
  }
}

template <int stride, int spare, class Index, class Mask> INLINE void store(si* at, Index index, Mask mask, vi value) {
  if constexpr (stride == 1) {
    vi merged = choose(mask, value, load<1>(at, index));
    memcpy(at + index * LANES, &merged, sizeof merged);
  } else store_lanes(at, in_own_copies<stride>(unless_masked<spare>(index, mask)), value);
}

template <int stride, int spare, class Index, class Mask, class... V> INLINE void increase(si* at, Index index, Mask mask, V... values) {
  if constexpr (stride == 1) store<1, spare>(at, index, mask, (load<1>(at, index) + ... + values));
  else increase_lanes(at, in_own_copies<stride>(unless_masked<spare>(index, mask)), values...);
}

OUTLINE void group(si* __restrict__ own, const si* __restrict__ shared) {
#include "body.h"
}

extern "C" void kernel(si* memory, const si* shared, int groups) {
#ifdef __SSE__  // flush subnormal numbers to zero, as XLA does on a CPU
  su mode = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(mode | 0x8040);
#endif
  for (long n = 0; n < groups; n++) group(memory + n * GROUP_WORDS, shared);
#ifdef __SSE__
  __builtin_ia32_ldmxcsr(mode);
#endif
}
