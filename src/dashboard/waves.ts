import { type ClusterController, RUN_ANNOTATION } from "../api/cluster-controller.ts";
import type { Result } from "../api/result.ts";
import { waveSize } from "../api/rollout.ts";
import { InvalidCommand } from "../commands/origin/plan.ts";
import { decodeRecord, isReleased } from "../commands/origin/record.ts";
import { groupBy } from "../runtime/collections.ts";
import type { Progress, WavesView } from "./protocol.ts";

const SHOWN_WAVES = 200;

/** How far each wave has come, if the command is a rollout. */
export function wavesOf(command: ClusterController, results: ReadonlyMap<string, Result>): WavesView | undefined {
  const { rollout, selected = 0, pending = 0 } = command.status ?? {};
  if (!rollout) return undefined;
  const answers = groupBy(results.values(), ({ wave }) => wave);
  // The record is stored before the status, so it may have released the next wave already.
  const room = waveSize(command.spec.rollout ?? {}, selected) - (answers.get(rollout.wave)?.length ?? 0);
  const awaited =
    rollout.wave > 0 && pending > 0 && room > 0 ? Math.min(room, pending, unanswered(command, results)) : 0;
  if (awaited > 0 && !answers.has(rollout.wave)) answers.set(rollout.wave, []);
  const begun = [...answers]
    .flatMap(([wave, ofWave]) =>
      wave === undefined ? [] : { wave, ...progressOf(ofWave), pending: wave === rollout.wave ? awaited : 0 },
    )
    .sort((a, b) => a.wave - b.wave);
  return { wave: rollout.wave, waves: rollout.waves, begun: begun.slice(-SHOWN_WAVES), later: pending - awaited };
}

/** The status counts all that are pending as one. Only the origin's record tells whose turn has come. */
function unanswered({ metadata, status }: ClusterController, results: ReadonlyMap<string, Result>): number {
  try {
    const { id, batches } = decodeRecord(metadata.annotations?.[RUN_ANNOTATION] ?? "");
    const released = id === status?.run?.id ? batches.filter(isReleased).flatMap(({ clusters }) => clusters) : [];
    return released.filter((name) => !results.has(name)).length;
  } catch (error) {
    // The results are worth showing even where the record is missing or damaged.
    if (error instanceof InvalidCommand) return 0;
    throw error;
  }
}

function progressOf(results: readonly Result[]): Omit<Progress, "pending"> {
  const inState = (state: string): number => results.filter((result) => result.state === state).length;
  const [succeeded, skipped] = [inState("Succeeded"), inState("Skipped")];
  return { succeeded, skipped, failed: results.length - succeeded - skipped };
}
