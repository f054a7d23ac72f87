export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

/** `a, b, c and 7 more` */
export function nameList(names: readonly string[], limit: number): string {
  const shown = names.slice(0, limit).join(", ");
  return names.length > limit ? `${shown} and ${names.length - limit} more` : shown;
}

/** Orders names as a person counts: store-2 before store-10. */
export function nameOrder(): (a: string, b: string) => number {
  return new Intl.Collator("en", { numeric: true }).compare;
}
