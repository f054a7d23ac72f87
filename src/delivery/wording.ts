const NAMED = 5;

/** "a, b, c, d, e and 7 more", in the same order whatever the order given. */
export function someNames(names: readonly string[]): string {
  const more = names.length > NAMED ? ` and ${names.length - NAMED} more` : "";
  return names.toSorted().slice(0, NAMED).join(", ") + more;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
