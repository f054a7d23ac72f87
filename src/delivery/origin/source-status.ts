/** What a status says of a remote source. Nothing here does I/O. */
import type { DeliveryStatus } from "../../api/delivery.ts";
import { SOURCE_CONDITION } from "../../api/delivery-source.ts";
import { type Condition, findCondition } from "../../api/meta.ts";
import type { DeliveryEvent } from "./ports.ts";
import type { RemoteState } from "./tracking.ts";

export const FETCHING = { reason: "Fetching", message: "the source is being fetched" } as const;

export function awaitsFirstFetch({ isKnown, fault }: RemoteState, history: readonly unknown[] = []): boolean {
  return !fault && (!isKnown || history.length === 0);
}

export function sourceCondition({
  fetched,
  isFetching,
  fault,
}: RemoteState): Pick<Condition, "type" | "status" | "reason" | "message"> {
  const type = SOURCE_CONDITION;
  if (fault) return { type, status: "False", ...fault };
  if (isFetching) return { type, status: "Unknown", ...FETCHING };
  return { type, status: "True", reason: "Fetched", message: `the source is at ${fetched?.version}` };
}

export function sourceEvents(before: DeliveryStatus | undefined, after: DeliveryStatus): DeliveryEvent[] {
  const [was, now] = [before, after].map((status) => findCondition(status?.conditions, SOURCE_CONDITION));
  if (now?.status === "False" && now.message !== was?.message)
    return [{ type: "Warning", reason: now.reason, text: now.message }];
  return now?.status === "True" && was?.status === "False"
    ? [{ type: "Normal", reason: now.reason, text: now.message }]
    : [];
}
