import type { Report, RunOrder } from "../order.ts";
import { describeOpening, openingAt, timeZoneProblem } from "../rollout/windows.ts";
import type { Context } from "./context.ts";

/** The time may be put right meanwhile, as when a site that lost power links again. */
const LOOK_AGAIN_MS = 60_000;

/** Why a change of objects may not begin now. What takes a revision back never waits. */
export function awaitWindow(
  order: RunOrder,
  begun: RunOrder | undefined,
  { ports, wake }: Context,
): Report | undefined {
  const { schedule, revision, rollbackOf = revision } = order;
  if (!schedule || (begun && begun.revision > rollbackOf && begun.revision !== revision)) return undefined;
  const problem = timeZoneProblem(schedule.timeZone);
  if (problem) return { state: "Failed", reason: "BadTimeZone", message: problem };
  const nowMs = ports.nowMs();
  const { isOpen, changesAtMs } = openingAt(schedule, nowMs);
  if (isOpen) return undefined;
  wake(Math.min(LOOK_AGAIN_MS, changesAtMs - nowMs));
  return { state: "Waiting", reason: "Window", message: describeOpening(changesAtMs, schedule.timeZone) };
}
