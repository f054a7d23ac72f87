import { readFile } from "node:fs/promises";
import { createSecureContext } from "node:tls";
import { secrets } from "../api/core.ts";
import { ensureServingCertificate } from "../identity/serving-certificate.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Clock } from "../runtime/clock.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";

const SECRET = "clustercontroller-gateway-serving";

export interface CertificateFiles {
  cert: string;
  key: string;
}

export interface Credentials {
  cert: string;
  key: string;
  /** Known only for a certificate that the daemon made. */
  ca?: string;
}

/** Where the gateway's certificate comes from, and how often to look for a new one. */
export interface CertificateSource {
  everyMs: number;
  load(): Promise<Credentials>;
}

/** They are read again rather than watched, since a mounted Secret changes by a swap of symbolic links. */
export function suppliedCertificate(files: CertificateFiles): CertificateSource {
  return {
    everyMs: 2000,
    async load() {
      try {
        const pair = { cert: await readFile(files.cert, "utf8"), key: await readFile(files.key, "utf8") };
        if (!pair.cert || !pair.key) throw new Error("one of them is empty");
        createSecureContext(pair);
        return pair;
      } catch (error) {
        throw new UsageError(
          `--gateway-cert-file and --gateway-key-file do not hold a certificate and its key in PEM: ${messageOf(error)}`,
        );
      }
    },
  };
}

export function ownCertificate(client: KubeClient, namespace: string, host: string, clock: Clock): CertificateSource {
  // Loopback is for `kubectl port-forward`.
  const hosts = [...new Set([host, "localhost", "127.0.0.1"])];
  return {
    everyMs: 3_600_000,
    load: () =>
      ensureServingCertificate(client.resource(secrets, namespace), {
        secretName: SECRET,
        hosts,
        nowMs: clock.wallMs(),
      }),
  };
}
