import type { Read } from "./reader.ts";

const MIB = 2 ** 20;
const MAX_TOTAL_BYTES = 256 * MIB;

/**
 * Bounds the answers that are held until the end, to be aligned and put in order. A cluster may always have its equal
 * share, so one that answers without end cannot make the others fail.
 */
export class Allowance {
  readonly #limitBytes: number;
  readonly #shareBytes: number;
  readonly #heldBytes = new Map<string, number>();
  #totalBytes = 0;

  constructor(clusters: number, limitBytes = MAX_TOTAL_BYTES) {
    this.#limitBytes = limitBytes;
    this.#shareBytes = limitBytes / clusters;
  }

  /** Counts what `work` reads. If it fails, nothing of that is held, and so it is given back. */
  async spend<T>(cluster: string, read: Read, work: (read: Read) => Promise<T>): Promise<T> {
    let spentBytes = 0;
    try {
      return await work(async (path, headers) => {
        const answer = await read(path, headers);
        const bytes = Buffer.byteLength(answer.text);
        spentBytes += bytes;
        const heldBytes = this.#add(cluster, bytes);
        if (this.#totalBytes <= this.#limitBytes || heldBytes <= this.#shareBytes) return answer;
        throw new Error(
          `the answers together are over ${this.#limitBytes / MIB} MiB; select fewer clusters or objects`,
        );
      });
    } catch (error) {
      this.#add(cluster, -spentBytes);
      throw error;
    }
  }

  #add(cluster: string, bytes: number): number {
    const heldBytes = (this.#heldBytes.get(cluster) ?? 0) + bytes;
    this.#heldBytes.set(cluster, heldBytes);
    this.#totalBytes += bytes;
    return heldBytes;
  }
}
