import { createPrivateKey, createPublicKey, type KeyObject } from "node:crypto";
import { keyFingerprint } from "../identity/fingerprint.ts";
import { generateKey, keyPem, signerOf } from "../identity/signature.ts";
import { KEY_DOCUMENT, keyFormat, type StoredIdentity } from "../identity/stored-identity.ts";
import { type JoinToken, tokenProof, tokenVerifier } from "../identity/token.ts";
import { FleetTrust } from "../identity/trust.ts";
import { FatalError, messageOf } from "../runtime/errors.ts";
import { keepTrying } from "../runtime/retry.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { encodeDocument, readOrCreate } from "../state/document.ts";
import type { Store } from "../state/store.ts";
import type { Dial } from "../tunnel/dial.ts";
import { type Applicant, enrol, type Petition, type Ruling } from "./enrolment.ts";
import { STAGGER_MS } from "./parent-dialer.ts";
import type { Whereabouts } from "./parents.ts";
import { race } from "./race.ts";

interface JoinOptions {
  name: string;
  token: JoinToken;
  parents: readonly string[];
  dialAsStranger: Dial;
  store: Store;
  /** The key that this daemon had before it was revoked. */
  revokedKey: string | undefined;
}

interface Joined {
  identity: StoredIdentity;
  whereabouts: Whereabouts;
}

/** Trades a token for a certificate. It waits for a parent that is down, and gives up only on a refusal. */
export async function join(options: JoinOptions, runtime: Runtime): Promise<Joined> {
  const { name, token } = options;
  const key = await keepTrying("store this cluster's key", runtime, () => candidateKey(options));
  const publicKey = createPublicKey(key).export({ type: "spki", format: "der" }).toString("base64");
  let trust: FleetTrust | undefined;
  let configured: string | undefined;
  const applicant: Applicant = {
    name,
    clock: runtime.clock,
    trustOf(caCertificate) {
      const shown = new FleetTrust(caCertificate);
      if (shown.fingerprint !== token.caFingerprint) {
        throw new FatalError(
          "the parent has another fleet's CA than the join token; check --parent-cluster and the token",
        );
      }
      trust = shown;
      return trust;
    },
    enrolment(via) {
      configured = via;
      const petition = signerOf(key)("enrolment", {
        name,
        via,
        join: { publicKey, tokenId: token.id },
      } satisfies Petition);
      return { petition, proof: tokenProof(tokenVerifier(token), petition.payload) };
    },
  };
  return keepTrying("join the fleet", runtime, async () => {
    const ruling = await askAnyParent(options, applicant, runtime);
    if ("refused" in ruling) throw new FatalError(`the root refused the join: ${ruling.refused}`);
    const member = trust?.identify(ruling.certificate);
    if (!trust || member?.name !== name || member.key !== fingerprintOf(key)) {
      throw new Error("the certificate that came back is not for this cluster");
    }
    const { certificate, ancestors } = ruling;
    return {
      identity: { name, privateKey: keyPem(key), certificate, caCertificate: trust.caCertificate, tokenId: token.id },
      whereabouts: { configured, ancestors, neighbours: [] },
    };
  });
}

async function askAnyParent(options: JoinOptions, applicant: Applicant, runtime: Runtime): Promise<Ruling> {
  const failures: { address: string; error: unknown }[] = [];
  const ruling = await race(
    options.parents,
    {
      staggerMs: STAGGER_MS,
      attempt: async (address, signal) => enrol(await options.dialAsStranger(address, signal), applicant),
      failed: (address, error) => failures.push({ address, error }),
      discard: () => {},
    },
    runtime,
  );
  if (ruling) return ruling;
  throw (
    failures.find(({ error }) => error instanceof FatalError)?.error ??
    new Error(failures.map(({ address, error }) => `${address}: ${messageOf(error)}`).join("; "))
  );
}

/** A key serves one name only, since revoking one name would otherwise expel the other. */
async function candidateKey({ name, store, revokedKey }: JoinOptions): Promise<KeyObject> {
  const make = (): { name: string; privateKey: string } => ({ name, privateKey: keyPem(generateKey()) });
  let stored = await readOrCreate(store, KEY_DOCUMENT, keyFormat, make);
  if (stored.name !== name || fingerprintOf(createPrivateKey(stored.privateKey)) === revokedKey) {
    stored = make();
    await store.write(KEY_DOCUMENT, encodeDocument(keyFormat, stored));
  }
  return createPrivateKey(stored.privateKey);
}

function fingerprintOf(privateKey: KeyObject): string {
  return keyFingerprint(createPublicKey(privateKey));
}
