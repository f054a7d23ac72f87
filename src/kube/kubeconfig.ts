import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
// The package's index would bring every generated API class into the bundle.
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import type { Cluster, Context, User } from "@kubernetes/client-node/dist/config_types.js";
import * as z from "zod";
import { manifestJson, parseDocuments } from "../api/manifests.ts";
import { codeOf, messageOf, UsageError } from "../runtime/errors.ts";
import { decodeText } from "../runtime/text.ts";
import { type ExecPlugin, execPluginSchema } from "./exec-plugin.ts";

interface KubeconfigUser extends Omit<User, "exec"> {
  exec?: ExecPlugin;
  tokenFile?: string;
  impersonateGroups?: string[];
  /** The entry as its file has it, with the fields that only other clients read, such as `extensions`. */
  written?: Record<string, unknown>;
}

/** What one context of a kubeconfig stands for. Every path in it is absolute. */
export interface ResolvedContext {
  name: string;
  cluster: Cluster;
  user: KubeconfigUser;
}

export interface KubeconfigChoice {
  path?: string;
  context?: string;
}

interface KubeconfigFile {
  currentContext: string | undefined;
  contexts: Context[];
  clusters: Cluster[];
  users: KubeconfigUser[];
}

/** The fields of a user that KubeConfig drops or leaves unchecked. */
const userExtrasSchema = z.looseObject({
  tokenFile: z.string().nullish(),
  "as-groups": z.array(z.string()).nullish(),
  exec: execPluginSchema.loose().nullish(),
});
const extrasSchema = z.object({
  clusters: z
    .array(z.object({ cluster: z.object({ "insecure-skip-tls-verify": z.boolean().nullish() }).nullish() }))
    .nullish(),
  users: z.array(z.object({ name: z.string(), user: userExtrasSchema.nullish() })).nullish(),
});

/** Finds and merges kubeconfig files as kubectl does: the first to define a name, or a current context, wins. */
export function resolveContext({ path, context }: KubeconfigChoice): ResolvedContext {
  const paths = path === undefined ? defaultPaths() : [path];
  const files = paths.map(readKubeconfig);
  const where = paths.join(", ");
  const contexts = files.flatMap((file) => file.contexts);
  const choices = [...new Set(contexts.map(({ name }) => JSON.stringify(name)))].join(", ");
  const cure = choices ? `pass --context with one of ${choices}` : "it has no contexts; pass another --kube-config";

  const name = context || files.find((file) => file.currentContext)?.currentContext;
  if (!name) throw new UsageError(`no current context is set in ${where}; ${cure}`);
  const chosen = contexts.find((candidate) => candidate.name === name);
  if (!chosen) throw new UsageError(`context ${JSON.stringify(name)} is not in ${where}; ${cure}`);

  const missing = (kind: string, wanted: string): UsageError =>
    new UsageError(
      `context ${JSON.stringify(name)} names the ${kind} ${JSON.stringify(wanted)}, which is not in ${where}; ` +
        `add it with "kubectl config set-${kind === "user" ? "credentials" : kind}"`,
    );
  const cluster = files.flatMap((file) => file.clusters).find((candidate) => candidate.name === chosen.cluster);
  if (!cluster) throw missing("cluster", chosen.cluster);
  const user = files.flatMap((file) => file.users).find((candidate) => candidate.name === chosen.user);
  if (chosen.user && !user) throw missing("user", chosen.user);

  checkUrl(`the server in ${where}`, cluster.server, ["https:", "http:"]);
  if (cluster.proxyUrl) checkUrl(`the proxy-url in ${where}`, cluster.proxyUrl, ["http:", "https:", "socks5:"]);
  return { name, cluster, user: user ?? { name: "anonymous" } };
}

/** The user as an entry for another kubeconfig, which works wherever that file is put. */
export function portableUser({ written, certFile, keyFile, tokenFile, exec }: KubeconfigUser): Record<string, unknown> {
  return { ...written, "client-certificate": certFile, "client-key": keyFile, tokenFile, exec };
}

function defaultPaths(): string[] {
  const listed = (process.env.KUBECONFIG ?? "").split(delimiter).filter(Boolean);
  const candidates = listed.length > 0 ? listed : [join(homedir(), ".kube", "config")];
  const found = candidates.filter((path) => existsSync(path));
  if (found.length > 0) return found;
  throw new UsageError(`there is no kubeconfig at ${candidates.join(" or ")}; pass --kube-config or set KUBECONFIG`);
}

function readKubeconfig(path: string): KubeconfigFile {
  try {
    return parseKubeconfig(decodeText(readFileSync(path)), dirname(resolve(path)));
  } catch (error) {
    if (codeOf(error) === "ENOENT") throw new UsageError(`there is no kubeconfig at ${path}; check --kube-config`);
    const cause =
      error instanceof z.ZodError
        ? error.issues.map((issue) => `${issue.path.join(".") || "top level"}: ${issue.message}`).join("; ")
        : messageOf(error);
    throw new UsageError(`cannot use the kubeconfig ${path} (${cause}); mend it, or pass another --kube-config`);
  }
}

function parseKubeconfig(text: string, directory: string): KubeconfigFile {
  // kubectl too reads only the first.
  const [document = {}] = parseDocuments(text, "its YAML");
  const extras = extrasSchema.parse(document);
  const config = new KubeConfig();
  config.loadFromString(manifestJson(document));
  config.makePathsAbsolute(directory);
  const users = config.users.map((user): KubeconfigUser => {
    const extra = extras.users?.find(({ name }) => name === user.name)?.user;
    const exec = extra?.exec ?? undefined;
    return {
      ...user,
      // A bare command is looked up in PATH.
      exec: exec?.command.includes("/") ? { ...exec, command: resolve(directory, exec.command) } : exec,
      tokenFile: extra?.tokenFile ? resolve(directory, extra.tokenFile) : undefined,
      impersonateGroups: extra?.["as-groups"] ?? undefined,
      written: extra ?? undefined,
    };
  });
  return { currentContext: config.currentContext, contexts: config.contexts, clusters: config.clusters, users };
}

/** The URL stays out of the message, as it may hold a password. */
function checkUrl(what: string, url: string, protocols: string[]): void {
  if (URL.canParse(url) && protocols.includes(new URL(url).protocol)) return;
  throw new UsageError(`${what} must be a URL that starts with ${protocols.map((name) => `${name}//`).join(" or ")}`);
}
