import { spawn } from "node:child_process";
import { once } from "node:events";
import { isatty } from "node:tty";
import * as z from "zod";
import type { Clock } from "../runtime/clock.ts";
import { codeOf, messageOf } from "../runtime/errors.ts";
import { decodeText, EncodingError } from "../runtime/text.ts";
import { Scope } from "./scope.ts";

/** As long as a device code lasts. */
const ATTENDED_TIMEOUT_MS = 15 * 60_000;
const UNATTENDED_TIMEOUT_MS = 2 * 60_000;
const MAX_OUTPUT_BYTES = 1024 * 1024;
const MAX_QUOTED_CHARS = 500;

export const execPluginSchema = z.object({
  apiVersion: z.string().default("client.authentication.k8s.io/v1beta1"),
  command: z.string().min(1),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
  installHint: z.string().nullish(),
  interactiveMode: z.string().nullish(),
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

export interface PluginSetting {
  /** A person started this, so the plugin may talk to them. */
  attended: boolean;
  clock: Clock;
  signal: AbortSignal;
}

/** Asks a kubeconfig's credential plugin. `cluster` is what it is told when it sets `provideClusterInfo`. */
export async function runExecPlugin(
  plugin: ExecPlugin,
  cluster: object,
  setting: PluginSetting,
): Promise<ExecCredential> {
  const interactive = setting.attended && plugin.interactiveMode !== "Never" && isatty(0);
  if (setting.attended && plugin.interactiveMode === "Always" && !interactive) {
    throw failure(plugin, "has interactiveMode: Always, and stdin is not a terminal");
  }
  const spec = { interactive, cluster: plugin.provideClusterInfo ? cluster : undefined };
  const env = {
    ...process.env,
    ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: plugin.apiVersion, kind: "ExecCredential", spec }),
  };
  const output = await outputOf(plugin, env, interactive, setting);
  try {
    return credentialSchema.parse(JSON.parse(decodeText(output)).status);
  } catch (error) {
    // The parser's own message would quote the output, which may hold a credential.
    const cause = error instanceof EncodingError ? `: ${error.message}` : " with a token or a certificate";
    throw new Error(`the credential plugin ${plugin.command} printed no ExecCredential${cause}`);
  }
}

async function outputOf(
  plugin: ExecPlugin,
  env: NodeJS.ProcessEnv,
  interactive: boolean,
  { attended, clock, signal }: PluginSetting,
): Promise<Buffer> {
  const child = spawn(plugin.command, plugin.args ?? [], {
    env,
    stdio: [interactive ? "inherit" : "ignore", "pipe", attended || isatty(2) ? "inherit" : "pipe"],
  });
  const scope = new Scope(signal);
  const timeoutMs = attended ? ATTENDED_TIMEOUT_MS : UNATTENDED_TIMEOUT_MS;
  scope.setDeadline(clock, timeoutMs, `no answer within ${timeoutMs / 60_000} minutes`);
  let output = Buffer.alloc(0);
  let said = "";
  child.stdout?.on("data", (chunk: Buffer) => {
    output = Buffer.concat([output, chunk]);
    if (output.length > MAX_OUTPUT_BYTES) scope.abort(new Error("its output is over the limit of 1 MiB"));
  });
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    said = (said + text).slice(-MAX_QUOTED_CHARS);
  });
  let cause: string;
  try {
    const [code, endedBy] = await once(child, "close", { signal: scope.signal });
    if (code === 0) return output;
    cause = String(endedBy ?? code);
  } catch (error) {
    if (codeOf(error) === "ENOENT") throw failure(plugin, `is not installed. ${plugin.installHint ?? ""}`);
    cause = messageOf(scope.signal.reason ?? error);
    child.on("error", () => {}).kill();
    // A program that it started may hold these open.
    child.stdout?.destroy();
    child.stderr?.destroy();
  } finally {
    scope.close();
  }
  throw failure(plugin, `failed (${cause})${said && `: ${said}`}`);
}

function failure({ command }: ExecPlugin, cause: string): PluginError {
  return new PluginError(`the credential plugin ${command} ${cause}`.replace(/[\s\p{Cc}]+/gu, " ").trim());
}
