import { execFile } from "node:child_process";
import * as z from "zod";
import { codeOf } from "../runtime/errors.ts";

/** Long enough for a person to finish a login in the browser. */
const PLUGIN_TIMEOUT_MS = 120_000;
const MAX_OUTPUT_BYTES = 1024 * 1024;
const MAX_QUOTED_CHARS = 500;

export const execPluginSchema = z.object({
  apiVersion: z.string().default("client.authentication.k8s.io/v1beta1"),
  command: z.string().min(1),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
  installHint: z.string().nullish(),
  provideClusterInfo: z.boolean().nullish(),
});
export type ExecPlugin = z.infer<typeof execPluginSchema>;

const credentialSchema = z
  .object({
    token: z.string().optional(),
    clientCertificateData: z.string().optional(),
    clientKeyData: z.string().optional(),
    expirationTimestamp: z.string().nullish(),
  })
  .refine((status) => status.token || (status.clientCertificateData && status.clientKeyData));
export type ExecCredential = z.infer<typeof credentialSchema>;

/** A credential plugin failed. The message quotes what it printed. */
export class PluginError extends Error {}

/** Asks a kubeconfig's credential plugin. `cluster` is what it is told when it sets `provideClusterInfo`. */
export async function runExecPlugin(plugin: ExecPlugin, cluster: object, signal: AbortSignal): Promise<ExecCredential> {
  const spec = { interactive: false, cluster: plugin.provideClusterInfo ? cluster : undefined };
  const env = {
    ...process.env,
    ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: plugin.apiVersion, kind: "ExecCredential", spec }),
  };
  const output = await new Promise<string>((resolve, reject) => {
    const options = { env, signal, timeout: PLUGIN_TIMEOUT_MS, maxBuffer: MAX_OUTPUT_BYTES };
    const child = execFile(plugin.command, plugin.args ?? [], options, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const cause =
        codeOf(error) === "ENOENT"
          ? `is not installed. ${plugin.installHint ?? ""}`
          : `failed (${error.signal ?? error.code}): ${stderr.slice(-MAX_QUOTED_CHARS)}`;
      reject(new PluginError(`the credential plugin ${plugin.command} ${cause}`.replace(/[\s\p{Cc}]+/gu, " ").trim()));
    });
    child.stdin?.end();
  });
  try {
    return credentialSchema.parse(JSON.parse(output).status);
  } catch {
    // The parser's own message would quote the output, which may hold a credential.
    throw new Error(`the credential plugin ${plugin.command} printed no ExecCredential with a token or a certificate`);
  }
}
