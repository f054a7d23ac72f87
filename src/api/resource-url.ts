import { unescape as decodePercent } from "node:querystring";
import { withoutQuery } from "./request-url.ts";

const RESOURCE_PATH = /^\/(?:api\/v1|apis\/(?<group>[^/]+)\/v\d[^/]*)\/(?<rest>.+)$/;
const OF_A_NAMESPACE = new Set(["status", "finalize"]);
/** These take an object and the usual options. Others, such as proxy and exec, pass the request on to someone else. */
const OBJECT_SUBRESOURCES = new Set(
  "status scale eviction binding finalize approval ephemeralcontainers resize token".split(" "),
);

export interface ResourceUrl {
  /** Empty for the core group. */
  group: string;
  plural: string;
  /** Undefined for a collection. */
  name: string | undefined;
}

/** What a URL names, if an API server would itself read the body and the query of a request for it. */
export function resourceAt(url: string): ResourceUrl | undefined {
  const { group = "", rest = "" } = RESOURCE_PATH.exec(decodePercent(withoutQuery(url)))?.groups ?? {};
  const segments = rest.split("/").filter(Boolean);
  const [first, , third] = segments;
  const isInNamespace = first === "namespaces" && third !== undefined && !(group === "" && OF_A_NAMESPACE.has(third));
  const [plural, name, ...subresource] = segments.slice(isInNamespace ? 2 : 0);
  if (plural === undefined || plural === "proxy" || plural === "watch") return undefined;
  return subresource.length === 0 || OBJECT_SUBRESOURCES.has(subresource.join("/"))
    ? { group, plural, name }
    : undefined;
}

export function queryOf(url: string): URLSearchParams {
  return new URLSearchParams(url.slice(withoutQuery(url).length));
}
