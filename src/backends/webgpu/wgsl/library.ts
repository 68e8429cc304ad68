/** WGSL functions for what the language lacks. A shader gets those that it calls, and each calls only later ones. */

/**
 * WGSL lets a compiler assume that no float is NaN, so comparisons test the bits. A 64-bit integer is a `vec2u` with its
 * low word first.
 */
const FUNCTIONS: Readonly<Record<string, string>> = {
  equalFloat: '(a: f32, b: f32) -> bool { return (a == b) & areNumbers(a, b); }',
  lessFloat: '(a: f32, b: f32) -> bool { return (a < b) & areNumbers(a, b); }',
  lessOrEqualFloat: '(a: f32, b: f32) -> bool { return (a <= b) & areNumbers(a, b); }',
  areNumbers: `(a: f32, b: f32) -> bool {
    return max(bitcast<u32>(a) & 0x7fffffffu, bitcast<u32>(b) & 0x7fffffffu) <= 0x7f800000u;
  }`,
  // The compiler cannot know that the uniform is zero, so it can neither fold this nor regroup sums across it.
  opaque: '(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ sizes.zero); }',
  signedToFloat: `(x: vec2u) -> f32 {
    let isNegative = bitcast<i32>(x.y) < 0;
    let magnitude = unsignedToFloat(select(x, subLong(vec2u(), x), isNegative));
    return select(magnitude, -magnitude, isNegative);
  }`,
  // Bits that are dropped leave a mark in the last one, so that rounding sees them.
  unsignedToFloat: `(x: vec2u) -> f32 {
    if (x.y == 0u) { return f32(x.x); }
    let zeros = countLeadingZeros(x.y);
    let top = (x.y << zeros) | ((x.x >> 1u) >> (31u - zeros)) | u32((x.x << zeros) != 0u);
    return f32(top) * bitcast<f32>((127u + 32u - zeros) << 23u);
  }`,
  floatToLong: `(x: f32) -> vec2u {
    let high = floor(abs(x) * 0x1p-32f);
    let magnitude = vec2u(u32(abs(x) - high * 0x1p32f), u32(high));
    return select(magnitude, subLong(vec2u(), magnitude), x < 0);
  }`,
  addLong: '(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2u(0u, u32(a.x + b.x < a.x)); }',
  subLong: '(a: vec2u, b: vec2u) -> vec2u { return a - b - vec2u(0u, u32(a.x < b.x)); }',
  mulLong: `(a: vec2u, b: vec2u) -> vec2u {
    let first = (a.x & 0xffffu) * (b.x >> 16u) + (((a.x & 0xffffu) * (b.x & 0xffffu)) >> 16u);
    let second = (a.x >> 16u) * (b.x & 0xffffu) + (first & 0xffffu);
    let carried = (a.x >> 16u) * (b.x >> 16u) + (first >> 16u) + (second >> 16u);
    return vec2u(a.x * b.x, carried + a.x * b.y + a.y * b.x);
  }`,
  lessSigned:
    '(a: vec2u, b: vec2u) -> bool { return lessUnsigned(a ^ vec2u(0u, 1u << 31u), b ^ vec2u(0u, 1u << 31u)); }',
  lessUnsigned: '(a: vec2u, b: vec2u) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }',
};

/** The code with the functions that it needs. */
export function withLibrary(code: string): string {
  return Object.entries(FUNCTIONS).reduce(
    (text, [name, rest]) => (text.includes(`${name}(`) ? `${text}\nfn ${name}${rest}` : text),
    code,
  );
}
