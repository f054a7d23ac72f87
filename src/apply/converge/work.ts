import type { Api } from "./api.ts";
import type { Kinds } from "./kinds.ts";
import type { Memory } from "./memory.ts";
import type { Ownership } from "./ports.ts";

/** What the parts of one call share. */
export interface Work extends Omit<Ownership, "save"> {
  api: Api;
  kinds: Kinds;
  memory: Memory;
}
