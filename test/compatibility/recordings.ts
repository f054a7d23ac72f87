import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Fragment, Recording } from "../../hack/record/recording.ts";
import { secretText } from "../../src/api/core.ts";
import { identityFormat } from "../../src/identity/stored-identity.ts";
import { FleetTrust } from "../../src/identity/trust.ts";
import { type Clock, systemClock } from "../../src/runtime/clock.ts";
import { decodeDocument, encodeDocument } from "../../src/state/document.ts";
import { whereaboutsFormat } from "../../src/tree/surroundings.ts";
import { type Frame, LANES } from "../../src/tunnel/protocol.ts";
import { Inbox } from "../../src/tunnel/wire.ts";
import { CHECKOUT } from "../support/executable.ts";
import { scratchDir } from "../support/scratch.ts";

const DIRECTORY = join(CHECKOUT, "test/compatibility/recordings");

export interface Said extends Pick<Fragment, "channel" | "from" | "atMs"> {
  /** As today's code reads it. */
  frame: Frame;
  fragments: Buffer[];
}

/** One for each release. */
export const RECORDINGS = readdirSync(DIRECTORY, { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map(({ name: version }) => {
    const read = (file: string) => JSON.parse(readFileSync(join(DIRECTORY, version, file), "utf8"));
    const files = readdirSync(join(DIRECTORY, version)).map((file) => [file.replace(".json", ""), read(file)]);
    const recording: Recording = Object.fromEntries(files);
    const documents = {
      lyon: Object.fromEntries(Object.entries(recording.lyon).map(([file, text]) => [file.replace(".json", ""), text])),
      paris: documentsIn(recording.paris),
      root: documentsIn(recording.root),
    };
    const identityOf = (name: string) => decodeDocument(identityFormat, documents[name].identity, name);
    return { ...recording, version, documents, identityOf, trust: new FleetTrust(identityOf("lyon").caCertificate) };
  });

function documentsIn(objects): Record<string, string> {
  const state = objects.filter((object) => object.kind === "Secret" && object.data["state.json"]);
  return Object.fromEntries(
    state.map((secret) => [secret.metadata.name.replace("clustercontroller-", ""), secretText(secret, "state.json")]),
  );
}

/** Reads the recorded bytes as today's end of a link would. */
export function framesOf(conversation: Fragment[]): Said[] {
  const ends = new Map<number, { inbox: Inbox; lanes: Buffer[][] }>();
  return conversation.flatMap(({ channel, from, atMs, header, text, base64 = "" }) => {
    const end = ends.get(channel) ?? { inbox: new Inbox(), lanes: Object.values(LANES).map((): Buffer[] => []) };
    ends.set(channel, end);
    const bytes = Buffer.concat([Buffer.from(header, "hex"), Buffer.from(text ?? base64, text ? "utf8" : "base64")]);
    const lane = end.lanes[bytes[0]];
    lane.push(bytes);
    return [...end.inbox.read(bytes)].map((frame) => ({ channel, from, atMs, frame, fragments: lane.splice(0) }));
  });
}

/** A clock that runs on from a moment of the recording, whose certificates have long expired. */
export function clockFrom(startMs: number): Clock {
  const offsetMs = startMs - Date.now();
  return { ...systemClock, wallMs: () => Date.now() + offsetMs };
}

/** The recorded ports may be anyone's by now, so each is replaced before a daemon could dial it. */
export function readdressed<T>(value: T, address: string): T {
  return JSON.parse(JSON.stringify(value).replaceAll(/127\.0\.0\.1:\d+/g, address));
}

export function stateDirOf(documents: Record<string, string>, parent: string): string {
  const dir = join(scratchDir("recorded"), "state");
  mkdirSync(dir);
  const known = readdressed(decodeDocument(whereaboutsFormat, documents.neighbours, "neighbours"), parent);
  const all = { ...documents, neighbours: encodeDocument(whereaboutsFormat, known) };
  for (const [name, text] of Object.entries(all)) writeFileSync(join(dir, `${name}.json`), text);
  return dir;
}

/** The path and type of each field, also of those inside a signed payload. */
export function fieldsOf(value: unknown, path = ""): string[] {
  if (path.endsWith(".payload")) return fieldsOf(JSON.parse(String(value)), `${path}()`);
  if (Array.isArray(value)) return value.flatMap((item) => fieldsOf(item, `${path}[]`));
  if (typeof value !== "object" || !value) return value === undefined ? [] : [`${path}: ${typeof value}`];
  return Object.entries(value).flatMap(([key, child]) => fieldsOf(child, `${path}.${key}`));
}
