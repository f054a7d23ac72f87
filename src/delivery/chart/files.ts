/** A chart as the files that it is made of, with its dependencies unpacked under charts/. */
import * as z from "zod";
import { ManifestError, parseDocuments } from "../../api/manifests.ts";
import { decodeText, EncodingError } from "../../runtime/text.ts";
import { InvalidSource } from "../revision/errors.ts";
import { MIB } from "../revision/revision.ts";

/** Unpacked, with its dependencies. */
export const MAX_CHART_BYTES = 32 * MIB;
export const MAX_CHART_FILES = 10_000;
/** Helm loads no larger one. */
export const MAX_CHART_FILE_BYTES = 5 * MIB;
/** The files, and a header and padding for each. */
export const MAX_TAR_BYTES = MAX_CHART_BYTES + MAX_CHART_FILES * 1024;
const MAX_PATH_CHARS = 1024;

export const CHART_NAME = /^[A-Za-z0-9][\w.-]{0,249}$/;

const dependencySchema = z.object({
  name: z.string(),
  version: z.string().nullish(),
  repository: z.string().nullish(),
});
export type Dependency = z.infer<typeof dependencySchema>;
const dependenciesSchema = z.object({ dependencies: z.array(dependencySchema).max(200).nullish() });
const metadataSchema = dependenciesSchema.extend({
  name: z.string().regex(CHART_NAME),
  version: z.string().regex(/^v?\d[\w.+-]{0,127}$/),
  type: z.string().nullish(),
});
export type ChartMetadata = z.infer<typeof metadataSchema>;

export class ChartFiles {
  /** Names the chart in messages. */
  readonly where: string;
  readonly #files = new Map<string, Buffer>();
  #bytes = 0;
  #entries = 0;
  #archiveBytes = 0;

  constructor(where: string) {
    this.where = where;
  }

  /** Called before an entry is read, also for one that is not kept, so that nothing unpacks beyond the limits. */
  admit(path: string, bytes: number): void {
    this.#bytes += bytes;
    if (!isPlainPath(path)) this.refuse(`has the path ${quoted(path)}, which could leave its directory`);
    if (bytes > MAX_CHART_FILE_BYTES) this.exceed(`${MAX_CHART_FILE_BYTES / MIB} MiB for a file, in ${quoted(path)}`);
    if (this.#bytes > MAX_CHART_BYTES) this.exceed(`${MAX_CHART_BYTES / MIB} MiB, unpacked`);
    if (++this.#entries > MAX_CHART_FILES) this.exceed(`${MAX_CHART_FILES} files`);
  }

  /** What is not a file costs time too, in each archive within an archive. */
  admitArchive(bytes: number): void {
    this.#archiveBytes += bytes;
    if (this.#archiveBytes > MAX_TAR_BYTES) this.exceed(`${MAX_CHART_BYTES / MIB} MiB, unpacked`);
  }

  set(path: string, bytes: Buffer): void {
    if (this.#files.has(path)) this.refuse(`has ${quoted(path)} twice`);
    this.#files.set(path, bytes);
  }

  get(path: string): Buffer | undefined {
    return this.#files.get(path);
  }

  sorted(): [path: string, bytes: Buffer][] {
    return [...this.#files].sort(([one], [other]) => (one < other ? -1 : 1));
  }

  /** `folder` is empty, or that of a dependency with a slash at its end. */
  metadata(folder = ""): ChartMetadata {
    return this.#read(`${folder}Chart.yaml`, metadataSchema) ?? this.refuse(`has no ${folder}Chart.yaml`);
  }

  /** From a lock file, or from the requirements.yaml of an older chart. */
  dependenciesIn(path: string): Dependency[] {
    return this.#read(path, dependenciesSchema)?.dependencies ?? [];
  }

  refuse(problem: string): never {
    throw new InvalidSource(`${this.where} ${problem}`);
  }

  exceed(limit: string): never {
    throw new InvalidSource(`${this.where} is over the limit of ${limit}`, "TooLarge");
  }

  #read<T>(path: string, schema: z.ZodType<T>): T | undefined {
    const bytes = this.#files.get(path);
    if (!bytes) return undefined;
    const [document] = documentsIn(bytes, `${path} of ${this.where}`, asText);
    const { data, error } = schema.safeParse(document ?? {});
    return data ?? this.refuse(`needs a proper ${error?.issues[0]?.path.join(".") || "map"} in ${quoted(path)}`);
  }
}

/** So that the version 1.10 is not 1.1. */
export function asText(scalar: string): string | null {
  return /^(|~|null)$/.test(scalar) ? null : scalar;
}

export function documentsIn(bytes: Uint8Array, where: string, readPlain?: typeof asText): unknown[] {
  try {
    return parseDocuments(decodeText(bytes), where, readPlain);
  } catch (error) {
    if (error instanceof EncodingError) throw new InvalidSource(`${where}, ${error.message}`);
    throw error instanceof ManifestError ? new InvalidSource(error.message) : error;
  }
}

/** Helm takes a backslash for a slash. */
function isPlainPath(path: string): boolean {
  if (path.length > MAX_PATH_CHARS || /[\\\p{Cc}]/u.test(path)) return false;
  return path.split("/").every((part) => !["", ".", ".."].includes(part));
}

/** Someone else's text, for a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.slice(0, 200).replace(/\p{Cc}/gu, "?"));
}
