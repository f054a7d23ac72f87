/** `store-2`, for `store-002` too. */
export function withoutPadding(name: string): string {
  return name.replace(/(?<!\d)0+(?=\d)/g, "");
}

/** One character more, fewer or wrong, or two that changed places. */
function isOneEditFrom(a: string, b: string): boolean {
  if (Math.abs(a.length - b.length) > 1) return false;
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const restIsEqual = (inA: number, inB: number): boolean => a.slice(at + inA) === b.slice(at + inB);
  const isSwap = a[at] === b[at + 1] && a[at + 1] === b[at] && restIsEqual(2, 2);
  return restIsEqual(1, 1) || restIsEqual(1, 0) || restIsEqual(0, 1) || isSwap;
}

/** The cluster that a mistyped name most likely means. Among several that are as near, none is. */
export function nearestName(typed: string, names: readonly string[]): string | undefined {
  const bare = withoutPadding(typed);
  const padded = names.filter((name) => withoutPadding(name) === bare);
  const near = padded.length > 0 ? padded : names.filter((name) => isOneEditFrom(typed, name));
  return near.length === 1 ? near[0] : undefined;
}

/** A number, or a lone letter at the end, as in us-east-1c. Words that differ in those are different words. */
function serialOf(word: string): string {
  return word.match(/\d|(?<![a-z])[a-z]$/g)?.join("") ?? "";
}

/** As prod is short for production. But gpu-broken is not long for gpu. */
function isShortFor(short: string, long: string): boolean {
  return long.startsWith(short) && /^[a-z]+$/.test(long.slice(short.length));
}

/** Whether a label's key or value looks like a slip for another. */
export function isSlipFor(typed: string, meant: string): boolean {
  const [a, b] = [typed.toLowerCase(), meant.toLowerCase()];
  if (a === b || a.endsWith(`/${b}`) || b.endsWith(`/${a}`)) return true;
  const isAlike = Math.min(a.length, b.length) >= 3 && (isShortFor(a, b) || isShortFor(b, a) || isOneEditFrom(a, b));
  return isAlike && serialOf(a) === serialOf(b);
}
