import { unescape as decodePercent } from "node:querystring";
import { COMMAND_DEFAULTS, type CommandSpec } from "../../api/cluster-controller.ts";
import { withoutQuery } from "../../api/request-url.ts";

/** Others, such as proxy, exec and attach, act whatever the query says. */
const HONOURING = new Set("status scale eviction binding finalize approval ephemeralcontainers resize".split(" "));
const RESOURCE_PATH =
  /^\/(?:api|apis\/[^/]+)\/[^/]+\/(?:namespaces\/[^/]+\/)?(?!proxy\/|watch\/)[^/]+(?:\/[^/]+(?:\/(?<subresource>.+?))?)?\/?$/;

export function dryRunUrl(url: string): string {
  return `${url}${url.includes("?") ? "&" : "?"}dryRun=All`;
}

/** Why `dryRun=All` might not keep this plain write from happening, if it might not. */
export function dryRunProblem({ destination, method, url = "", body, bodyFrom }: CommandSpec): string | undefined {
  if ((destination ?? COMMAND_DEFAULTS.destination) !== COMMAND_DEFAULTS.destination) {
    return "dryRun needs the destination api; a shim might run the request for real";
  }
  if (method === "DELETE" && (body || bodyFrom)) {
    return "a DELETE with a body ignores dryRun, and would delete; give its options in the url's query";
  }
  const path = decodePercent(withoutQuery(url));
  const match = /%|\/\//.test(path) ? null : RESOURCE_PATH.exec(path);
  if (!match) return "dryRun needs the url of a Kubernetes resource; any other might run for real";
  const subresource = match.groups?.subresource;
  if (subresource === undefined || HONOURING.has(subresource)) return undefined;
  return `this subresource might ignore dryRun, and run for real; those known to honour it are ${[...HONOURING].join(", ")}`;
}
