/**
 * Reads what has happened to a collection since a resourceVersion. Each watch is short and is read as one whole answer,
 * and the next goes on where it ended. So nothing is missed, and a shim that cannot stream carries it as well as any.
 */
import * as z from "zod";
import { TransportError } from "../kube/errors.ts";
import { isRecord, jsonOrUndefined } from "../runtime/parse.ts";
import { type ApplyClient, isSuccess } from "./client.ts";
import { fieldsOf } from "./manifest.ts";

/** How long after its end a watch's answer may take. */
const GRACE_MS = 4000;

const eventSchema = z.object({
  type: z.enum(["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]),
  object: z.record(z.string(), z.unknown()),
});

export interface Collection {
  path: string;
  /** Set where only one object matters, which is also all that RBAC by `resourceNames` allows. */
  name: string | undefined;
}

export interface Change {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: Record<string, unknown>;
  version: bigint;
}

/** `expired`: that version is forgotten. `broken`: it may work next time. `refused` and `unanswered`: it will not. */
export type Obstacle = "expired" | "broken" | "refused" | "unanswered";

export interface Changes {
  changes: Change[];
  obstacle?: Obstacle;
  /** More has happened than fits in one answer. */
  isPartial?: boolean;
}

/** Never throws. */
export async function changesSince(
  client: ApplyClient,
  collection: Collection,
  { version, seconds, signal }: { version: bigint; seconds: number; signal: AbortSignal },
): Promise<Changes> {
  const query = `watch=true&allowWatchBookmarks=true&resourceVersion=${version}&timeoutSeconds=${seconds}`;
  const call = { method: "GET", path: urlOf(collection, query), timeoutMs: seconds * 1000 + GRACE_MS, signal };
  const changes: Change[] = [];
  try {
    const response = await client.send(call);
    if (!isSuccess(response)) return { changes, obstacle: obstacleOf(response.status) };
    const lines = response.body.toString().split("\n");
    if (response.truncated) lines.pop();
    for (const line of lines.filter(Boolean)) {
      const event = eventSchema.safeParse(jsonOrUndefined(line)).data;
      if (event?.type === "ERROR") return { changes, obstacle: obstacleOf(Number(event.object.code)) };
      const version = event && versionOf(event.object);
      if (!event || version === undefined) return { changes, obstacle: "refused" };
      changes.push({ type: event.type, object: event.object, version });
    }
    if (!response.truncated) return { changes };
    return changes.length > 0 ? { changes, isPartial: true } : { changes, obstacle: "refused" };
  } catch (error) {
    const isUnanswered = error instanceof TransportError && error.timedOut && error.maybeSent;
    return { changes, obstacle: isUnanswered ? "unanswered" : "broken" };
  }
}

/** The version to watch from, for what is read after this. Never throws. */
export async function presentVersion(client: ApplyClient, collection: Collection): Promise<bigint | undefined> {
  const response = await client.send({ method: "GET", path: urlOf(collection, "limit=1") }).catch(() => undefined);
  return response && isSuccess(response) ? versionOf(fieldsOf(response.body.toString())) : undefined;
}

/** Undefined where versions cannot be put in order, as an aggregated API's need not be. */
export function versionOf({ metadata }: Record<string, unknown>): bigint | undefined {
  const version = isRecord(metadata) ? metadata.resourceVersion : undefined;
  return typeof version === "string" && /^[1-9]\d{0,39}$/.test(version) ? BigInt(version) : undefined;
}

function urlOf({ path, name }: Collection, query: string): string {
  if (name === undefined) return `${path}?${query}`;
  return `${path}?${query}&fieldSelector=${encodeURIComponent(`metadata.name=${name.replace(/[,=]/g, "\\$&")}`)}`;
}

function obstacleOf(code: number): Obstacle {
  if (code === 410) return "expired";
  return code === 429 || (code >= 500 && code !== 501) ? "broken" : "refused";
}
