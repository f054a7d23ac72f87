import { X509Certificate } from "node:crypto";
import { secretBytes } from "../../api/core.ts";
import { decodePem } from "../../runtime/text.ts";
import { InvalidSource } from "../revision/errors.ts";
import { readSecret, type SourceSecrets } from "../revision/source-secrets.ts";

export interface Login {
  /** The value of an Authorization header. */
  basic?: string | undefined;
  /** Trusted beside the system's. */
  ca?: string | undefined;
  /** Another host than the registry that may be sent the password, for a token. */
  loginHost?: string | undefined;
}

export async function readLogin(secrets: SourceSecrets, name: string): Promise<Login> {
  const secret = await readSecret(secrets, name);
  // `kubectl create secret --from-file` keeps a file's last line break.
  const textOf = (key: string): string | undefined =>
    secretBytes(secret, key)
      ?.toString()
      .replace(/\r?\n$/, "");
  const [username, password, caBytes] = [textOf("username"), textOf("password"), secretBytes(secret, "ca.crt")];
  if ((username === undefined) !== (password === undefined) || (username === undefined && !caBytes)) {
    throw new InvalidSource(`the Secret ${name} needs the keys username and password, or ca.crt`, "MissingSecret");
  }
  const ca = caBytes && decodePem(caBytes);
  if (ca !== undefined && !isCertificate(ca)) {
    throw new InvalidSource(`ca.crt in the Secret ${name} is no certificate in PEM`);
  }
  const pair = username === undefined ? undefined : Buffer.from(`${username}:${password}`);
  return { basic: pair && `Basic ${pair.toString("base64")}`, ca, loginHost: textOf("loginHost") };
}

function isCertificate(pem: string): boolean {
  try {
    return new X509Certificate(pem).raw.length > 0;
  } catch {
    return false;
  }
}
