import { X509Certificate } from "node:crypto";
import type { DetailedPeerCertificate, TLSSocket } from "node:tls";

const MAX_CHAIN = 5;
const CLIENT_USAGES = ["1.3.6.1.5.5.7.3.2", "2.5.29.37.0"];

export interface CertifiedClient {
  commonName: string;
  organizations: string[];
  /** When every certificate of its chain is valid. */
  fromMs: number;
  untilMs: number;
}

export function parseBundle(pem: string): X509Certificate[] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.map((block) => new X509Certificate(block));
}

/**
 * Whom the peer's certificate names, if it leads to one of these CAs and is for a client. The handshake cannot judge
 * that: the CAs change while a connection lives, and to Kubernetes an intermediate may be one of them.
 */
export function certifiedClient(socket: TLSSocket, cas: readonly X509Certificate[]): CertifiedClient | undefined {
  const leaf = socket.getPeerCertificate(true);
  const commonName = [leaf?.subject?.CN ?? []].flat().at(-1);
  const chain = commonName ? trustedChain(leaf, cas) : undefined;
  if (!commonName || !chain?.every(isForClients)) return undefined;
  return {
    commonName,
    organizations: [leaf.subject.O ?? []].flat(),
    fromMs: Math.max(...chain.map(({ validFrom }) => Date.parse(validFrom))),
    untilMs: Math.min(...chain.map(({ validTo }) => Date.parse(validTo))),
  };
}

function trustedChain(leaf: DetailedPeerCertificate, cas: readonly X509Certificate[]): X509Certificate[] | undefined {
  const chain: X509Certificate[] = [];
  for (let shown = leaf; shown?.raw && chain.length < MAX_CHAIN; shown = shown.issuerCertificate) {
    const certificate = new X509Certificate(shown.raw);
    const below = chain.at(-1);
    if (below && !hasIssued(certificate, below)) return undefined;
    chain.push(certificate);
    // A CA that was renewed with the same key may be in the bundle twice.
    const [ca] = cas
      .filter((candidate) => hasIssued(candidate, certificate))
      .sort((a, b) => Date.parse(b.validTo) - Date.parse(a.validTo));
    if (ca) return [...chain, ca];
  }
  return undefined;
}

function hasIssued(issuer: X509Certificate, certificate: X509Certificate): boolean {
  return issuer.ca && certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey);
}

/** Node's `keyUsage` is the extended one, and is missing where the certificate does not restrict it. */
function isForClients({ keyUsage }: X509Certificate): boolean {
  return !keyUsage || keyUsage.some((usage) => CLIENT_USAGES.includes(usage));
}
