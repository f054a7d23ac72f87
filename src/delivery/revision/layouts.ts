/** Where variants have paths of their own, each cluster gets some of a revision's manifests. */
import { InvalidSource } from "./errors.ts";
import { MAX_REVISION_BYTES, MIB, type Revision } from "./revision.ts";

/** Gathers the objects of each path. One that several have is kept once. */
export class Layouts {
  readonly #places = new Map<string, number>();
  readonly #layouts: NonNullable<Revision["layouts"]> = [];
  #bytes = 0;

  /** The first is for clusters whose variants choose none. */
  add(manifests: readonly string[], chosenBy: string[]): void {
    const places = manifests.map((json) => {
      const place = this.#places.get(json) ?? this.#places.size;
      if (place === this.#places.size) this.#bytes += Buffer.byteLength(json);
      this.#places.set(json, place);
      return place;
    });
    if (this.#bytes > MAX_REVISION_BYTES) {
      const limit = `${MAX_REVISION_BYTES / MIB} MiB`;
      throw new InvalidSource(`the objects of all the paths come to more than the limit of ${limit}`, "TooLarge");
    }
    this.#layouts.push({ chosenBy, places });
  }

  content(): Pick<Revision, "manifests" | "layouts"> {
    const manifests = [...this.#places.keys()];
    return this.#layouts.some(({ chosenBy }) => chosenBy.length > 0)
      ? { manifests, layouts: this.#layouts }
      : { manifests };
  }
}

/** The places of the manifests for a cluster that matches these variants. The last that has a path decides. */
export function placesFor({ manifests, layouts = [] }: Revision, variants: readonly string[]): number[] {
  const chosen = variants.flatMap((name) => layouts.filter(({ chosenBy }) => chosenBy.includes(name)));
  return (chosen.at(-1) ?? layouts[0])?.places ?? [...manifests.keys()];
}
