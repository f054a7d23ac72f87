/**
 * Frames as bytes. A frame is JSON, cut into fragments. Each fragment has a header of four bytes:
 * its lane, 1 if it is the frame's last and else 0, and its length as a big-endian 16-bit number.
 * A stream's data is not JSON, but a zero byte, the stream's number in 48 bits, and then the bytes.
 */
import { isUtf8 } from "node:buffer";
import { isRecord, jsonOrUndefined, parseValue } from "../runtime/parse.ts";
import { FRAMES, type Frame, type FrameType, LANES, LIMITS, laneOf, ProtocolError } from "./protocol.ts";

const HEADER_BYTES = 4;
const DATA_HEADER_BYTES = 7;
const NOTHING = Buffer.alloc(0);
const LANE_COUNT = Object.keys(LANES).length;

/** Frames that wait to be written, lane by lane. */
export class Outbox {
  /** Each frame has its fragments' headers in place already. */
  readonly #lanes = Array.from({ length: LANE_COUNT }, (): Buffer[] => []);
  #bytes = 0;

  get bytes(): number {
    return this.#bytes;
  }

  push(frame: Frame): void {
    const lane = laneOf(frame);
    const bytes =
      frame.type === "data"
        ? fragmented(lane, dataHeader(frame.id), frame.bytes)
        : fragmented(lane, NOTHING, Buffer.from(JSON.stringify(frame)));
    this.#lanes[lane]?.push(bytes);
    this.#bytes += bytes.length;
  }

  /** The next fragment of the most urgent lane. */
  shift(): Buffer | undefined {
    const most = HEADER_BYTES + LIMITS.fragmentBytes;
    for (const frames of this.#lanes) {
      const frame = frames[0];
      if (!frame) continue;
      this.#bytes -= Math.min(frame.length, most);
      if (frame.length <= most) return frames.shift();
      frames[0] = frame.subarray(most);
      return frame.subarray(0, most);
    }
    return undefined;
  }
}

/** Puts frames together again from bytes that may be cut anywhere. */
export class Inbox {
  readonly #lanes = Array.from({ length: LANE_COUNT }, () => ({ parts: [] as Buffer[], bytes: 0 }));
  #unread: Buffer = NOTHING;
  /** Small until the peer has proved who it is. */
  frameBytes: number = LIMITS.smallFrameBytes;

  /** A frame of several fragments has begun to arrive, and has not ended. */
  get midFrame(): boolean {
    return this.#lanes.some(({ bytes }) => bytes > 0);
  }

  /** The valid frames that these bytes complete. Throws at the first that is not. */
  *read(bytes: Buffer): Generator<Frame> {
    this.#unread = this.#unread.length > 0 ? Buffer.concat([this.#unread, bytes]) : bytes;
    while (this.#unread.length >= HEADER_BYTES) {
      const index = this.#unread.readUInt8(0);
      const last = this.#unread.readUInt8(1) === 1;
      const length = this.#unread.readUInt16BE(2);
      const lane = this.#lanes[index];
      if (!lane) throw new ProtocolError(`a fragment is on the unknown lane ${index}`);
      if (last ? length > LIMITS.fragmentBytes : length !== LIMITS.fragmentBytes) {
        throw new ProtocolError(`a fragment has the wrong length, ${length} bytes`);
      }
      const limit = index === LANES.message ? this.frameBytes : LIMITS.smallFrameBytes;
      if (lane.bytes + length > limit) throw new ProtocolError(`a frame is over the limit of ${limit} bytes`);
      if (this.#unread.length < HEADER_BYTES + length) return;
      const end = HEADER_BYTES + length;
      lane.parts.push(this.#unread.subarray(HEADER_BYTES, end));
      lane.bytes += length;
      // Even an empty view would keep all the bytes that came with it.
      this.#unread = end < this.#unread.length ? this.#unread.subarray(end) : NOTHING;
      if (!last) continue;
      lane.bytes = 0;
      const frame = decodeFrame(lane.parts.splice(0));
      if (frame) yield frame;
    }
  }
}

function dataHeader(id: number): Buffer {
  const header = Buffer.alloc(DATA_HEADER_BYTES);
  header.writeUIntBE(id, 1, DATA_HEADER_BYTES - 1);
  return header;
}

/** All the fragments of a frame that is `head` and then `body`, made with a single copy. */
function fragmented(lane: number, head: Buffer, body: Buffer): Buffer {
  const total = head.length + body.length;
  const bytes = Buffer.allocUnsafe(total + HEADER_BYTES * Math.ceil(total / LIMITS.fragmentBytes));
  for (let done = 0, at = 0; done < total; ) {
    const length = Math.min(LIMITS.fragmentBytes, total - done);
    at = bytes.writeUInt8(lane, at);
    at = bytes.writeUInt8(done + length === total ? 1 : 0, at);
    at = bytes.writeUInt16BE(length, at);
    if (done === 0) at += head.copy(bytes, at);
    at += body.copy(bytes, at, Math.max(0, done - head.length), done + length - head.length);
    done += length;
  }
  return bytes;
}

function decodeFrame(parts: Buffer[]): Frame | undefined {
  const first = parts[0];
  // Text is read where it lies. Data is kept, so it is copied: a few unread bytes must not hold a whole TLS record.
  const bytes = first && parts.length === 1 && first[0] !== 0 ? first : Buffer.concat(parts);
  if (bytes[0] === 0 && bytes.length > DATA_HEADER_BYTES) {
    return { type: "data", id: bytes.readUIntBE(1, DATA_HEADER_BYTES - 1), bytes: bytes.subarray(DATA_HEADER_BYTES) };
  }
  if (!isUtf8(bytes)) throw new ProtocolError("a frame is not UTF-8");
  return parseFrame(bytes.toString());
}

/** Undefined for a frame of a later release. */
export function parseFrame(text: string): Frame | undefined {
  const value = jsonOrUndefined(text);
  if (!isRecord(value) || typeof value.type !== "string") throw new ProtocolError("a frame is not a typed JSON object");
  if (!Object.hasOwn(FRAMES, value.type)) return undefined;
  return parseValue<Frame>(FRAMES[value.type as FrameType], value, `a ${value.type} frame`);
}
