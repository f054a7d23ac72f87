/** One chart's versions in a repository of either kind. */
export interface Shelf {
  versions(): Promise<string[]>;
  /** Undefined if there is no such version. */
  find(version: string): Promise<Offer | undefined>;
}

export interface Offer {
  version: string;
  /** The SHA-256 of the archive in hex, if the repository tells it. */
  digest: string | undefined;
  download(): Promise<Buffer>;
}

export const MAX_VERSIONS = 20_000;
