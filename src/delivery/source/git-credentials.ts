/** How git reaches one repository. Credentials go in its environment or in its closed directory, never in arguments. */
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Secret, secretBytes } from "../../api/core.ts";
import { findProgram, ProgramMissing } from "../../runtime/program.ts";
import { environmentProxy } from "../../runtime/proxy.ts";
import { decodePem, decodeText, plainLines } from "../../runtime/text.ts";
import { InvalidSource } from "../revision/errors.ts";
import { lineIn } from "../revision/source-secrets.ts";
import type { GitAddress } from "./git-address.ts";

export interface Connection {
  env: Record<string, string>;
  config: Record<string, string>;
  /** To keep out of messages, since a server may say them back. */
  hidden: string[];
}

export function connectionTo(address: GitAddress, secret: Secret | undefined, directory: string): Promise<Connection> {
  return address.transport === "ssh" ? overSsh(secret, directory) : overHttp(address, secret, directory);
}

async function overHttp(
  { url, transport }: GitAddress,
  secret: Secret | undefined,
  directory: string,
): Promise<Connection> {
  const [username = "git", password, token] = ["username", "password", "bearerToken"].map((key) => lineIn(secret, key));
  const ca = secret && secretBytes(secret, "ca.crt");
  const basic = password && Buffer.from(`${username}:${password}`).toString("base64");
  const authorization = token ? `Bearer ${token}` : basic && `Basic ${basic}`;
  if (secret && !authorization && !ca) throw lacking(secret, "username and password, bearerToken, or ca.crt");
  const proxy = environmentProxy(new URL(url), process.env);
  const config: Connection["config"] = {
    // Git would send the header to wherever it is sent on to.
    "http.followRedirects": authorization || transport === "http" ? "false" : "initial",
    ...(authorization && { "http.extraHeader": `Authorization: ${authorization}` }),
    ...(proxy && { "http.proxy": proxy.href }),
  };
  const caFile = ca ? await written(directory, "ca.crt", decodePem(ca)) : process.env.SSL_CERT_FILE;
  const hidden = [password, token, basic, proxy?.password].flatMap((text) => text || []);
  return { env: caFile ? { GIT_SSL_CAINFO: caFile } : {}, config, hidden };
}

async function overSsh(secret: Secret | undefined, directory: string): Promise<Connection> {
  if (!secret) throw new InvalidSource("an SSH URL needs a Secret with identity and known_hosts", "MissingSecret");
  const identity = secretBytes(secret, "identity") ?? secretBytes(secret, "ssh-privatekey");
  const knownHosts = secretBytes(secret, "known_hosts");
  if (!identity || !decodeText(identity, { fatal: false }).includes("PRIVATE KEY-----")) {
    throw lacking(secret, "identity, a private key in OpenSSH's format or PEM");
  }
  if (!knownHosts?.length) throw lacking(secret, "known_hosts, by which the server's host key is checked");
  if (!(await findProgram("ssh"))) throw new ProgramMissing("ssh");
  const fileOf = async (name: string, bytes: Buffer): Promise<string> => {
    const path = await written(directory, name, `${plainLines(decodeText(bytes, { fatal: false }))}\n`);
    return JSON.stringify(path.replaceAll("%", "%%"));
  };
  const settings = [
    `IdentityFile ${await fileOf("identity", identity)}`,
    `UserKnownHostsFile ${await fileOf("known_hosts", knownHosts)}`,
    "GlobalKnownHostsFile /dev/null",
    "StrictHostKeyChecking yes",
    "UpdateHostKeys no",
    "CheckHostIP no",
    "IdentitiesOnly yes",
    "IdentityAgent none",
    "PreferredAuthentications publickey",
    "BatchMode yes",
    "User git",
  ];
  const env = {
    // Git gives this to a shell, so it is a constant.
    GIT_SSH_COMMAND: 'ssh -F "$SSH_SETTINGS"',
    GIT_SSH_VARIANT: "ssh",
    SSH_SETTINGS: await written(directory, "ssh_config", `${settings.join("\n")}\n`),
  };
  return { env, config: {}, hidden: [] };
}

function lacking({ metadata }: Secret, keys: string): InvalidSource {
  return new InvalidSource(`the Secret ${metadata.name} needs ${keys}`, "MissingSecret");
}

async function written(directory: string, name: string, text: string): Promise<string> {
  const path = join(directory, name);
  await writeFile(path, text, { mode: 0o600 });
  return path;
}
