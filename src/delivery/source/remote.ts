import { ProgramError, ProgramMissing, ProgramOverLimit } from "../../runtime/program.ts";
import { InvalidSource } from "../revision/errors.ts";
import { type Resolved, resolveSource, type SourceDelivery } from "../revision/resolve.ts";
import { chartSource } from "./chart.ts";
import { gitSource } from "./git.ts";
import type { Access, RemoteSource } from "./ports.ts";

/** Undefined if the source is in the Delivery or in a Secret. It does no I/O, and does not throw. */
export function remoteOf(delivery: SourceDelivery, access: Access): RemoteSource | undefined {
  const { git, chart } = delivery.spec.source;
  if (git) return gitSource(git, delivery, access);
  return chart && chartSource(chart, delivery, access);
}

/** What a source of any kind is now. */
export async function resolveAnySource(delivery: SourceDelivery, access: Access): Promise<Resolved> {
  const remote = remoteOf(delivery, access);
  if (!remote) return resolveSource(delivery, access.secrets, access.signal);
  try {
    return await remote.fetch(await remote.look());
  } catch (error) {
    throw faultOf(error) ?? error;
  }
}

/** Undefined for an error that is not the source's. */
export function faultOf(error: unknown): InvalidSource | undefined {
  if (error instanceof ProgramMissing) return new InvalidSource(error.message, "MissingProgram");
  if (error instanceof ProgramOverLimit && error.limit !== "time") return new InvalidSource(error.message, "TooLarge");
  if (error instanceof ProgramError) return new InvalidSource(error.message, "SourceUnavailable");
  return error instanceof InvalidSource ? error : undefined;
}
