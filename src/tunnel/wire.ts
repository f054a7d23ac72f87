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
const LANE_COUNT = Object.keys(LANES).length;

/** Frames that wait to be written, lane by lane. */
export class Outbox {
  readonly #lanes = Array.from({ length: LANE_COUNT }, () => ({ frames: [] as Buffer[], offset: 0 }));
  #bytes = 0;

  get bytes(): number {
    return this.#bytes;
  }

  push(frame: Frame): void {
    const bytes = encodeFrame(frame);
    this.#lanes[laneOf(frame)]?.frames.push(bytes);
    this.#bytes += bytes.length;
  }

  /** The next fragment of the most urgent lane. */
  shift(): Buffer | undefined {
    for (const [index, lane] of this.#lanes.entries()) {
      const [frame] = lane.frames;
      if (!frame) continue;
      const length = Math.min(LIMITS.fragmentBytes, frame.length - lane.offset);
      const last = lane.offset + length === frame.length;
      const fragment = Buffer.allocUnsafe(HEADER_BYTES + length);
      fragment.writeUInt8(index, 0);
      fragment.writeUInt8(last ? 1 : 0, 1);
      fragment.writeUInt16BE(length, 2);
      frame.copy(fragment, HEADER_BYTES, lane.offset, lane.offset + length);
      lane.offset = last ? 0 : lane.offset + length;
      if (last) lane.frames.shift();
      this.#bytes -= length;
      return fragment;
    }
    return undefined;
  }
}

/** Puts frames together again from bytes that may be cut anywhere. */
export class Inbox {
  readonly #lanes = Array.from({ length: LANE_COUNT }, () => ({ parts: [] as Buffer[], bytes: 0 }));
  #unread: Buffer = Buffer.alloc(0);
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
      lane.parts.push(this.#unread.subarray(HEADER_BYTES, HEADER_BYTES + length));
      lane.bytes += length;
      this.#unread = this.#unread.subarray(HEADER_BYTES + length);
      if (!last) continue;
      const whole = Buffer.concat(lane.parts.splice(0));
      lane.bytes = 0;
      const frame = decodeFrame(whole);
      if (frame) yield frame;
    }
  }
}

function encodeFrame(frame: Frame): Buffer {
  if (frame.type !== "data") return Buffer.from(JSON.stringify(frame));
  const header = Buffer.alloc(DATA_HEADER_BYTES);
  header.writeUIntBE(frame.id, 1, DATA_HEADER_BYTES - 1);
  return Buffer.concat([header, frame.bytes]);
}

function decodeFrame(bytes: Buffer): Frame | undefined {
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
