import { isApplied, isTroubled, SKIPPED_HOOK } from "../../api/result.ts";
import { type AppliedObject, applyAll } from "../../apply/apply.ts";
import { awaitReady } from "../../apply/await-ready.ts";
import type { ApplyClient } from "../../apply/client.ts";
import { labelOf } from "../../apply/manifest.ts";
import { LIMITS } from "../../tunnel/protocol.ts";
import type { ApplyCommand } from "../command.ts";
import { clipObjects } from "../stored-size.ts";
import type { Answer } from "./executor.ts";

/** Runs a command that is a set of manifests. */
export async function applyManifests(
  command: ApplyCommand,
  client: ApplyClient,
  onWritten: () => void,
): Promise<Answer> {
  const hooks: AppliedObject[] = (command.skippedHooks ?? []).map((ref) => ({ ...ref, ...SKIPPED_HOOK }));
  const objects = [...(await applyAll(command.manifests, command, client)), ...hooks];
  if (!command.waitForReady || objects.some(isTroubled)) return answerOf(objects);
  onWritten();
  const causes = await awaitReady(objects.filter(isApplied), client, {
    mayQuote: !command.confidential,
    onNote: (object, note) => {
      object.message = [note, object.message].filter(Boolean).join("\n");
    },
  });
  return answerOf(
    objects.map((object) =>
      causes.has(object)
        ? { ...object, outcome: "Failed", message: [causes.get(object), object.message].filter(Boolean).join("\n") }
        : object,
    ),
  );
}

function answerOf(all: readonly AppliedObject[]): Answer {
  const objects = all.map(({ stored: _stored, ...o }) => (o.message ? { ...o, message: shortened(o.message) } : o));
  const troubled = objects.filter(isTroubled);
  const unknown = troubled.find(({ outcome }) => outcome === "Unknown");
  const first = unknown ?? troubled[0];
  if (!first) return clipObjects({ state: "Succeeded", objects }, LIMITS.resultBytes);
  const message = `${troubled.length} of ${objects.length} objects did not succeed; ${labelOf(first)}: ${first.message}`;
  return clipObjects({ state: unknown ? "Unknown" : "Failed", message, objects }, LIMITS.resultBytes);
}

function shortened(message: string): string {
  const most = LIMITS.objectMessageChars;
  return message.length > most ? `${message.slice(0, most - 3)}...` : message;
}
