import { randomUUID } from "node:crypto";
import * as z from "zod";
import { signedSchema } from "../identity/signature.ts";
import { Untrusted } from "../identity/trust.ts";
import type { Parcel } from "../messaging/parcel.ts";
import { parseJson, parseValue } from "../runtime/parse.ts";
import type { Tree } from "../tree/tree.ts";
import type { Grant } from "./grant.ts";

const TIME_SERVICE = "time";
/** Up to here this machine's clock and the beacon vouch for each other, if the grant is good by both. */
const AGREEMENT_MS = 30_000;

const nonceSchema = z.uuid();
const answerSchema = z.object({ nonce: nonceSchema, timeMs: z.number() });

export function serveTime({ requests, identity, time }: Tree): void {
  requests.serve(TIME_SERVICE, (nonce) =>
    identity.sign("time", { nonce: parseValue(nonceSchema, nonce, "the nonce"), timeMs: time.nowMs() }),
  );
}

/**
 * The time to judge a write's grant by. Where the beacon and our own clock disagree, either the clock is wrong or a
 * relay is replaying old beacons to pass off an old grant. Only a fresh word from the origin tells which.
 */
export async function confirmedTimeMs(tree: Tree, { origin, certificate }: Parcel, grant: Grant): Promise<number> {
  const { clock, identity, requests, time } = tree;
  const agree = Math.abs(clock.wallMs() - time.nowMs()) <= AGREEMENT_MS && clock.wallMs() <= grant.expiresAtMs;
  if (agree) return time.nowMs();
  const askedAtMs = clock.monotonicMs();
  const nonce = randomUUID();
  const signed = parseValue(signedSchema, await requests.call(origin, TIME_SERVICE, nonce), "the origin's time");
  identity.trust.verify("time", signed, certificate);
  const answer = parseJson(answerSchema, signed.payload, "the origin's time");
  if (answer.nonce !== nonce) throw new Untrusted("the origin's time was replayed");
  // A relay may have held the answer back.
  return answer.timeMs + clock.monotonicMs() - askedAtMs;
}
