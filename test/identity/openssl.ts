import { join } from "node:path";
import { stdoutOf } from "../../src/playground/child.ts";
import { scratchDir } from "../support/scratch.ts";

export const ECDSA = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-384"];
export const RSA = ["-newkey", "rsa:2048"];

/** The files of a self-signed certificate and its key, as an administrator would make them. */
export async function selfSigned(keyFlags: string[], ...extensions: string[]) {
  const dir = scratchDir("openssl");
  const files = { certificate: join(dir, "tls.crt"), key: join(dir, "tls.key") };
  await stdoutOf([
    ...["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", "/O=Example, Inc./CN=Example CA", ...keyFlags],
    ...extensions.flatMap((extension) => ["-addext", extension]),
    ...["-out", files.certificate, "-keyout", files.key],
  ]);
  return files;
}
