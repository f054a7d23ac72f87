import { ROOT } from "../../src/api/cluster.ts";
import type { Trust } from "../../src/identity/trust.ts";
import { SocketChannel } from "../../src/tunnel/channel.ts";
import type { Frame } from "../../src/tunnel/protocol.ts";
import { Outbox } from "../../src/tunnel/wire.ts";
import type { Fragment } from "./recording.ts";

const HEADER_BYTES = 4;

/**
 * Copies the plaintext of every link in this process, until the function that it gives is called. It patches
 * prototypes, so that the daemon itself has no way to be tapped. The only parent must be the root.
 */
export function tapLinks(trust: Trust, fragments: Fragment[]): () => void {
  const { send } = SocketChannel.prototype;
  const { push, shift } = Outbox.prototype;
  const senders = new Map<Outbox, Pick<Fragment, "channel" | "from">>();
  let peer: string | undefined;

  SocketChannel.prototype.send = function (this: SocketChannel, frame: Frame): void {
    peer = this.certificate;
    send.call(this, frame);
  };
  Outbox.prototype.push = function (this: Outbox, frame: Frame): void {
    const from = peer && trust.identify(peer).name === ROOT ? "child" : "parent";
    if (!senders.has(this)) senders.set(this, { channel: senders.size, from });
    push.call(this, frame);
  };
  Outbox.prototype.shift = function (this: Outbox): Buffer | undefined {
    const bytes = shift.call(this);
    const sender = senders.get(this);
    if (!bytes || !sender) return bytes;
    const body = bytes.subarray(HEADER_BYTES);
    const isText = /^[ -~]*$/.test(body.toString("latin1"));
    const content = isText ? { text: body.toString() } : { base64: body.toString("base64") };
    fragments.push({ ...sender, atMs: Date.now(), header: bytes.toString("hex", 0, HEADER_BYTES), ...content });
    return bytes;
  };
  return () => {
    SocketChannel.prototype.send = send;
    Object.assign(Outbox.prototype, { push, shift });
  };
}
