import { createSecureContext } from "node:tls";
import * as z from "zod";
import { ManifestError, parseDocuments } from "../api/manifests.ts";
import { messageOf } from "../runtime/errors.ts";
import { parseValue } from "../runtime/parse.ts";
import { decodePem, decodeText } from "../runtime/text.ts";
import { createPool, drainPool, type TlsSettings } from "./agent.ts";
import type { Connection } from "./connection.ts";

const MAX_KUBECONFIG_LENGTH = 256 * 1024;

/** Each would run a program, read a file, or send the daemon somewhere, for whoever wrote the kubeconfig. */
const REFUSED = {
  exec: "use a token or a client certificate",
  "auth-provider": "use a token or a client certificate",
  tokenFile: "use token",
  "token-file": "use token",
  "client-certificate": "use client-certificate-data",
  "client-key": "use client-key-data",
  "certificate-authority": "use certificate-authority-data",
  "proxy-url": "leave it out",
  username: "use a token or a client certificate",
  as: "use that user's own credentials",
};

const text = z.string().nullish();
const named = <T extends z.ZodRawShape>(shape: T) => z.array(z.object({ name: z.string(), ...shape })).nullish();

const kubeconfigSchema = z.object({
  "current-context": text,
  contexts: named({ context: z.object({ cluster: z.string(), user: text }) }),
  clusters: named({
    cluster: z.looseObject({
      server: z.string(),
      "certificate-authority-data": text,
      "tls-server-name": text,
      "insecure-skip-tls-verify": z.boolean().nullish(),
    }),
  }),
  users: named({
    user: z.looseObject({ token: text, "client-certificate-data": text, "client-key-data": text }).nullish(),
  }),
});

/** A connection from a kubeconfig in a Secret or ConfigMap. Errors name the cause, and never quote its contents. */
export function untrustedConnection(kubeconfig: Buffer | string, contextName: string | undefined): Connection {
  const config = parseValue(kubeconfigSchema, parseYaml(Buffer.from(kubeconfig)), "the kubeconfig");
  const name = contextName ?? (config["current-context"] || config.contexts?.[0]?.name);
  const context = config.contexts?.find((candidate) => candidate.name === name)?.context;
  if (name === undefined || !context) throw new Error(`the kubeconfig has no context ${name ?? "at all"}`);
  const cluster = config.clusters?.find((candidate) => candidate.name === context.cluster)?.cluster;
  if (!cluster) throw new Error(`the kubeconfig's context ${name} names no cluster that it has`);
  const account = config.users?.find((candidate) => candidate.name === context.user);
  if (context.user && !account) throw new Error(`the kubeconfig's context ${name} names no user that it has`);
  const user = account?.user ?? {};
  for (const [field, cure] of Object.entries(REFUSED)) {
    if (cluster[field] || user[field]) throw new Error(`the kubeconfig has ${field}, which is refused; ${cure}`);
  }
  const { server } = cluster;
  if (!/^https:\/\/[^@?#\s]+$/.test(server) || !URL.canParse(server)) {
    throw new Error("the kubeconfig's server must be a plain https:// URL");
  }
  const token = user.token?.trim();
  if (token && !/^[!-~]+$/.test(token)) throw new Error("the kubeconfig's token has characters that no token has");

  const tls = {
    ca: pemIn(cluster, "certificate-authority-data"),
    cert: pemIn(user, "client-certificate-data"),
    key: pemIn(user, "client-key-data"),
    ...(cluster["tls-server-name"] && { servername: cluster["tls-server-name"] }),
    rejectUnauthorized: !cluster["insecure-skip-tls-verify"],
  };
  checkClientCertificate(tls);
  const pool = createPool(server, { orDirectly: true }, tls);
  const options = { ...pool, headers: { ...(token && { Authorization: `Bearer ${token}` }) } };
  return {
    server,
    contextName: name,
    requestOptions: async () => options,
    refused: () => {},
    close: () => drainPool(pool),
  };
}

/** A bad one would otherwise fail each request, and look like a server that cannot be reached. */
function checkClientCertificate({ cert, key }: TlsSettings): void {
  const problem = "the kubeconfig's client-certificate-data and client-key-data are not a certificate and its key";
  if (!cert !== !key) throw new Error(problem);
  try {
    if (cert) createSecureContext({ cert, key });
  } catch {
    throw new Error(problem);
  }
}

function pemIn<Field extends string>(entry: { [name in Field]?: string | null }, field: Field): Buffer | undefined {
  const base64 = entry[field];
  try {
    return base64 ? Buffer.from(decodePem(Buffer.from(base64, "base64"))) : undefined;
  } catch (error) {
    throw new Error(`the kubeconfig's ${field} is not PEM: ${messageOf(error)}`);
  }
}

function parseYaml(kubeconfig: Buffer): unknown {
  if (kubeconfig.length > MAX_KUBECONFIG_LENGTH) throw new Error("the kubeconfig is over the limit of 256 KiB");
  try {
    return parseDocuments(decodeText(kubeconfig), "the kubeconfig")[0];
  } catch (error) {
    if (!(error instanceof ManifestError)) throw new Error(`the kubeconfig, ${messageOf(error)}`);
    // A parser's own words may quote the text.
    throw new Error(`the kubeconfig is not YAML, or nests or expands too far, at line ${error.line}`);
  }
}
