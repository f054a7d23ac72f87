import { readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import tls from "node:tls";
import { decodePem } from "../runtime/text.ts";

const BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/pki/tls/cacert.pem",
  "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const DIRECTORIES = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

/** What kubectl trusts where a kubeconfig names no CA, and NODE_EXTRA_CA_CERTS. Node 20 cannot list these itself. */
export function systemRoots(env: NodeJS.ProcessEnv): string[] {
  const { SSL_CERT_FILE: file, SSL_CERT_DIR: directories, NODE_EXTRA_CA_CERTS: extra } = env;
  const files = [
    ...(file ? [file] : BUNDLES),
    ...(directories ? directories.split(delimiter) : DIRECTORIES).flatMap(filesIn),
  ];
  const found = [...files.flatMap(certificatesIn), ...keychain()];
  const hasNoStore = found.length === 0 && !file && !directories;
  return [...new Set([...(hasNoStore ? tls.rootCertificates : found), ...(extra ? certificatesIn(extra) : [])])];
}

/** macOS and Windows keep theirs in no file. Node reads them from 22.15 on, and its own list stands for the vendor's. */
function keychain(): string[] {
  if (process.platform === "linux") return [];
  const { getCACertificates } = tls as { getCACertificates?: (store: "system") => string[] };
  return [...tls.rootCertificates, ...(getCACertificates?.("system") ?? [])];
}

function filesIn(directory: string): string[] {
  try {
    return readdirSync(directory).map((name) => join(directory, name));
  } catch {
    return [];
  }
}

/** Most of these places are missing on any one system, and a directory may hold other things. */
function certificatesIn(path: string): string[] {
  try {
    return decodePem(readFileSync(path)).match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  } catch {
    return [];
  }
}
