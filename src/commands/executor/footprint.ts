/** What a write touches, read from its command and its answer alone. */
import { unescape as percentDecode } from "node:querystring";
import { parseDocument } from "yaml";
import * as z from "zod";
import { COMMAND_DEFAULTS } from "../../api/cluster-controller.ts";
import { hasLongNumber } from "../../api/manifests.ts";
import { withoutQuery } from "../../api/request-url.ts";
import { queryOf } from "../../api/resource-url.ts";
import type { ObjectResult } from "../../api/result.ts";
import { fieldsOf, refOf } from "../../apply/manifest.ts";
import { entry } from "../../runtime/collections.ts";
import { digestOf } from "../../runtime/digest.ts";
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";
import { type ApplyCommand, type Command, type RequestCommand, withoutHooks } from "../command.ts";
import type { Answer } from "./executor.ts";

const MAX_PART_CHARS = 253;
const RESOURCE_PATH = /^\/(?:api|apis\/([^/]+))\/[^/]+\/(.+)$/;
const NAMESPACE_SUBRESOURCES = new Set(["status", "finalize"]);

/** A path, or a set of objects, in which a field that is absent stands for any. */
export const touchSchema = z
  .object({
    /** With its destination. A touch that has it has nothing else. */
    path: z.string(),
    group: z.string(),
    /** A manifest gives these two and no plural. Until discovery adds that, its namespace may prove not to count. */
    apiVersion: z.string(),
    kind: z.string(),
    plural: z.string(),
    /** Empty for what is cluster-scoped. */
    namespace: z.string(),
    name: z.string(),
    /** The API server chooses the name, so there is no earlier state to undo. */
    isUnnamed: z.boolean(),
    /** Of the manifest. */
    digest: z.string(),
  })
  .partial();
export type Touch = z.infer<typeof touchSchema>;

/** All that a write may change. */
export function footprintOf(command: Command): Touch[] {
  if (!("manifests" in command)) return isDryRun(command) ? [] : touchesOfRequest(command);
  return command.dryRun ? [] : withoutHooks(command).manifests.map((json) => touchOfManifest(json, command));
}

/** The part of its footprint that a write had its way with, or may have had. */
export function imprintOf(command: Command, footprint: readonly Touch[], answer: Answer): Touch[] {
  if ("manifests" in command) return withoutRefused(footprint, answer);
  const [first] = footprint;
  const isDelete = command.method === "DELETE";
  const body = (): Record<string, unknown> => fieldsOf(answer.body ?? "");
  if (answer.state === "Failed") {
    // A 404 that names nothing is for a mistyped URL, and says nothing of the object.
    const wasAbsent = isDelete && answer.code === 404 && (first?.path !== undefined || namesAnObject(body()));
    return wasAbsent ? [...footprint] : [];
  }
  const deleted = isDelete && first?.plural && !first.name && isSelective(command.url) && body().items;
  if (Array.isArray(deleted)) return deleted.filter(isRecord).map((item) => ({ ...first, name: refOf(item).name }));
  return footprint.map((touch) => {
    const name = touch.isUnnamed && refOf(body()).name;
    return name ? { ...touch, name: bounded(name) } : touch;
  });
}

function namesAnObject({ details }: Record<string, unknown>): boolean {
  return isRecord(details) && Boolean(details.name);
}

function isSelective(url: string): boolean {
  return Boolean(queryOf(url).get("labelSelector") || queryOf(url).get("fieldSelector"));
}

/** False only if the two surely share nothing. It is exact once each kind has its plural. */
export function mayOverlap(a: Touch, b: Touch): boolean {
  if (a.path !== undefined || b.path !== undefined) return a.path === b.path;
  if (differ(a.name, b.name) || differ(a.group, b.group) || differ(a.kind, b.kind) || differ(a.plural, b.plural)) {
    return false;
  }
  return !differ(a.namespace, b.namespace) || (mayBeClusterScoped(a) && mayBeClusterScoped(b));
}

/** Equal for two touches of which the later says all that the earlier did. */
export function keyOfTouch({ path, group, kind, plural, namespace, name }: Touch): string {
  return path ?? JSON.stringify([group, kind, plural, namespace, name]);
}

export function describeTouch({ path, kind, plural, namespace, name }: Touch): string {
  if (path !== undefined) return path;
  if (name === undefined) return `${plural ? `all ${plural}` : "everything"}${namespace ? ` in ${namespace}` : ""}`;
  return `${kind ?? plural} ${namespace ? `${namespace}/` : ""}${name}`;
}

function differ(a: string | undefined, b: string | undefined): boolean {
  return a !== b && a !== undefined && b !== undefined;
}

function mayBeClusterScoped({ kind, plural, namespace }: Touch): boolean {
  return namespace === "" || (kind !== undefined && plural === undefined);
}

function touchOfManifest(json: string, command: ApplyCommand): Touch {
  const fields = fieldsOf(json);
  const { apiVersion, kind, namespace = command.namespace, name } = refOf(fields);
  // An API server sorts the keys of a command's manifests, and a Secret keeps them as they were written.
  const canonical = hasLongNumber(json) ? json : JSON.stringify(fields, withSortedKeys);
  const group = groupOf(apiVersion.includes("/") ? apiVersion.split("/")[0] : "");
  return { group, apiVersion, kind, namespace, name, digest: digestOf(canonical).slice(0, 16) };
}

function withSortedKeys(_key: string, value: unknown): unknown {
  return isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}

/** Events are the one kind that two groups serve. */
function groupOf(group = ""): string {
  return group === "events.k8s.io" ? "" : group;
}

function touchesOfRequest({ destination, method, url, body }: RequestCommand): Touch[] {
  const path = percentDecode(withoutQuery(url));
  const isApi = destination === COMMAND_DEFAULTS.destination;
  const byPath = [{ path: bounded(isApi ? path : `${path} at ${destination}`) }];
  const [, inGroup, rest] = (isApi && RESOURCE_PATH.exec(path.replace(/\/+/g, "/"))) || [];
  if (rest === undefined) return byPath;
  const segments = rest.split("/").filter(Boolean).map(bounded);
  const isInNamespace =
    segments[0] === "namespaces" && segments.length > 2 && !(!inGroup && NAMESPACE_SUBRESOURCES.has(segments[2] ?? ""));
  const [plural = "", name, subresource] = segments.slice(isInNamespace ? 2 : 0);
  // What goes through a pod's or a service's proxy does not change that object.
  if (subresource === "proxy") return byPath;
  if (subresource === "token") return [];
  const collection = { group: bounded(groupOf(inGroup)), plural, namespace: (isInNamespace && segments[1]) || "" };
  if (name !== undefined) {
    return [{ ...collection, name }, ...(method === "DELETE" && !subresource ? contentsOf(collection, name) : [])];
  }
  if (method !== "POST") return [collection];
  const { metadata } = documentOf(body);
  const { name: given, generateName } = isRecord(metadata) ? metadata : {};
  if (given) return [{ ...collection, name: bounded(String(given)) }];
  // With neither it is a question, such as a TokenReview, and nothing is stored.
  return generateName ? [{ ...collection, name: bounded(`${String(generateName)}*`), isUnnamed: true }] : [];
}

/** What is deleted along with this object. */
function contentsOf({ group, plural }: Touch, name: string): Touch[] {
  if (group === "" && plural === "namespaces") return [{ namespace: name }];
  if (group !== "apiextensions.k8s.io" || plural !== "customresourcedefinitions") return [];
  const [defined, ...itsGroup] = name.split(".");
  return [{ group: itsGroup.join("."), plural: defined }];
}

function isDryRun({ destination, method, url, body }: RequestCommand): boolean {
  // An API server takes the options of a DELETE from its body if it has one, and then ignores the query.
  if (method === "DELETE" && body && destination === COMMAND_DEFAULTS.destination) {
    const { dryRun } = documentOf(body);
    return Array.isArray(dryRun) && dryRun.includes("All");
  }
  return queryOf(url).getAll("dryRun").includes("All");
}

/** Empty for a body that the API server will refuse. */
function documentOf(body = ""): Record<string, unknown> {
  try {
    const options = { uniqueKeys: false, merge: true, logLevel: "silent" } as const;
    const value: unknown = jsonOrUndefined(body) ?? parseDocument(body, options).toJS();
    return isRecord(value) ? value : {};
  } catch {
    return {};
  }
}

/** An object that a cut answer leaves out counts as written. */
function withoutRefused(footprint: readonly Touch[], { objects = [], truncated }: Answer): Touch[] {
  const idOf = ({ apiVersion, kind, name }: Touch, namespace = ""): string =>
    `${apiVersion}/${kind}/${namespace}/${name}`;
  const results = new Map<string, ObjectResult[]>();
  for (const object of objects) entry(results, idOf(object, object.namespace), () => []).push(object);
  return footprint.filter((touch) => {
    // A result has no namespace if its kind has none, or if the manifest gave none and was never sent.
    const own = results.get(idOf(touch, touch.namespace)) ?? (truncated ? undefined : results.get(idOf(touch)));
    return !own?.every(({ outcome }) => outcome === "Failed" || outcome === "Skipped");
  });
}

function bounded(text: string): string {
  return text.length <= MAX_PART_CHARS ? text : `${text.slice(0, 200)}…${digestOf(text).slice(0, 16)}`;
}
