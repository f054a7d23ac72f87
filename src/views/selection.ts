import type { Candidate, Selection } from "../api/selection.ts";
import { nameList, nameOrder } from "./names.ts";

/** Says which clusters a label selector passed over for want of their labels, if it did. */
export function undecidedNote({ undecided }: Selection<Candidate>): string | undefined {
  if (undecided.length === 0) return undefined;
  const names = nameList(undecided.map(({ name }) => name).sort(nameOrder()), 12);
  return `left out, having lost their labels: ${names}`;
}
