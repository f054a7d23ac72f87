import { readFile } from "node:fs/promises";
import { createSecureContext } from "node:tls";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { decodePem } from "../runtime/text.ts";

import type { CertificateSource } from "../tunnel/https-server.ts";

export interface CertificateFiles {
  cert: string;
  key: string;
}

/** They are read again rather than watched, since a mounted Secret changes by a swap of symbolic links. */
export function suppliedCertificate(files: CertificateFiles): CertificateSource {
  return {
    everyMs: 2000,
    async load() {
      try {
        const pair = { cert: decodePem(await readFile(files.cert)), key: decodePem(await readFile(files.key)) };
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
