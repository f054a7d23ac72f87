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

/** Whether a label's key or value looks like a slip for another. Words that differ in a number are different words. */
export function isSlipFor(typed: string, meant: string): boolean {
  const [a, b] = [typed.toLowerCase(), meant.toLowerCase()];
  if (a === b || a.endsWith(`/${b}`) || b.endsWith(`/${a}`)) return true;
  const isAlike = Math.min(a.length, b.length) >= 3 && (a.startsWith(b) || b.startsWith(a) || isOneEditFrom(a, b));
  return isAlike && a.replace(/\D/g, "") === b.replace(/\D/g, "");
}
