/**
 * Frames as bytes. A frame is JSON, cut into fragments. Each fragment has a header of four bytes:
 * its lane, 1 if it is the frame's last and else 0, and its length as a big-endian 16-bit number.
 * A stream's data is not JSON, but a zero byte, the stream's number in 48 bits, and then the bytes.
 */
import { isUtf8 } from "node:buffer";
import { isRecord, jsonOrUndefined, parseValue } from "../runtime/parse.ts";
import {
  FRAMES,
  type Frame,
  type FrameType,
  LANES,
  LIMITS,
  laneOf,
  ProtocolError,
  pacedLaneOf,
  speakersOf,
} from "./protocol.ts";

const HEADER_BYTES = 4;
const DATA_HEADER_BYTES = 7;
const NOTHING = Buffer.alloc(0);
const LANE_COUNT = Object.keys(LANES).length;
const OVERTAKEN_LANES: number[] = [LANES.largeCommand, LANES.medium, LANES.large];
const LARGE_FRAME_LANES: number[] = [LANES.message, LANES.largeCommand, LANES.large];

interface Queued {
  /** What has yet to leave. */
  rest: Buffer;
  speakers: string[];
  isFarewell: boolean;
  left?: () => void;
}

/** Frames that wait to be written, lane by lane. */
export class Outbox {
  /** The peer knows the lanes for large frames. */
  paced = false;
  readonly #lanes = Array.from({ length: LANE_COUNT }, () => ({ frames: [] as Queued[], bytes: 0 }));
  /** The lanes that take turns, the next one first. */
  readonly #turns: number[] = [LANES.stream, ...OVERTAKEN_LANES];
  readonly #queued = new WeakMap<Frame, Queued>();
  #bytes = 0;

  get bytes(): number {
    return this.#bytes;
  }

  bytesIn(lane: number): number {
    return this.#lanes[lane]?.bytes ?? 0;
  }

  /** The clusters in whose name frames wait that a message would overtake. */
  overtakenSpeakers(): Set<string> {
    const frames = OVERTAKEN_LANES.flatMap((lane) => this.#lanes[lane]?.frames ?? []);
    return new Set(frames.flatMap(({ speakers }) => speakers));
  }

  push(frame: Frame): void {
    const rest =
      frame.type === "data" ? Buffer.concat([dataHeader(frame.id), frame.bytes]) : Buffer.from(JSON.stringify(frame));
    const index = this.paced ? pacedLaneOf(frame, rest.length) : laneOf(frame);
    const lane = this.#lanes[index];
    if (!lane) return;
    const speakers = OVERTAKEN_LANES.includes(index) ? speakersOf(frame) : [];
    const queued = { rest, speakers, isFarewell: frame.type === "bye" };
    if (index !== LANES.stream) this.#queued.set(frame, queued);
    lane.frames.push(queued);
    lane.bytes += rest.length;
    this.#bytes += rest.length;
  }

  /** Calls back as the last fragment of this message is taken. False, and no call, if it is not waiting here. */
  whenLeft(frame: Frame, left: () => void): boolean {
    const queued = this.#queued.get(frame);
    if (!queued || queued.rest.length === 0) return false;
    queued.left = left;
    return true;
  }

  /** The next fragment of the most urgent lane. Only a paced peer takes any that are shorter than the limit. */
  shift(mostBytes: number = LIMITS.fragmentBytes): Buffer | undefined {
    const index = this.#nextLane();
    const lane = this.#lanes[index];
    const frame = lane?.frames[0];
    if (!lane || !frame) return undefined;
    const length = Math.min(frame.rest.length, mostBytes, LIMITS.fragmentBytes);
    const isLast = length === frame.rest.length;
    const fragment = Buffer.allocUnsafe(HEADER_BYTES + length);
    fragment.writeUInt8(index, 0);
    fragment.writeUInt8(isLast ? 1 : 0, 1);
    fragment.writeUInt16BE(length, 2);
    frame.rest.copy(fragment, HEADER_BYTES, 0, length);
    lane.bytes -= length;
    this.#bytes -= length;
    frame.rest = isLast ? NOTHING : frame.rest.subarray(length);
    if (isLast) lane.frames.shift()?.left?.();
    return fragment;
  }

  #nextLane(): number {
    const waits = (lane: number): boolean => this.bytesIn(lane) > 0;
    if (waits(LANES.control)) return LANES.control;
    const message = this.#lanes[LANES.message]?.frames[0];
    if (message && !(message.isFarewell && OVERTAKEN_LANES.some(waits))) return LANES.message;
    const place = this.#turns.findIndex(waits);
    const [lane = LANES.stream] = this.#turns.splice(place, 1);
    this.#turns.push(lane);
    return lane;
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
      if (length > LIMITS.fragmentBytes || (!last && length < LIMITS.leastFragmentBytes)) {
        throw new ProtocolError(`a fragment has the wrong length, ${length} bytes`);
      }
      const limit = LARGE_FRAME_LANES.includes(index) ? this.frameBytes : LIMITS.smallFrameBytes;
      if (lane.bytes + length > limit) throw new ProtocolError(`a frame is over the limit of ${limit} bytes`);
      if (this.#unread.length < HEADER_BYTES + length) return;
      const end = HEADER_BYTES + length;
      const part = this.#unread.subarray(HEADER_BYTES, end);
      // A short part that stays is copied, or it would hold a whole TLS record.
      lane.parts.push(last || length === LIMITS.fragmentBytes ? part : Buffer.from(part));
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
