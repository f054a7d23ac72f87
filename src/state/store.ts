/**
 * Where a daemon keeps what must outlive it: its key, its neighbours, notices and the ledger.
 * A name is a family such as `ledger`, with a `-suffix` where the family has many.
 * A write that resolves is durable, and one that is cut off leaves the old text or the new.
 */
export interface Store {
  /** Where a person finds the entry. */
  locate(name: string): string;
  read(name: string): Promise<string | undefined>;
  /** Compare-and-swap: false, with nothing written, if the name is taken. */
  create(name: string, text: string): Promise<boolean>;
  write(name: string, text: string): Promise<void>;
  delete(name: string): Promise<void>;
  scan(family: string): AsyncIterable<[name: string, text: string]>;
}

/** The store cannot take the write until a person acts, as when the disk is full. Any other error may pass. */
export class StoreRefusal extends Error {}

export function familyOf(name: string): string {
  return name.replace(/-.*/, "");
}
