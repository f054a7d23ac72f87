import type { ClusterController, CommandStatus, SecretKeyRef } from "../../api/cluster-controller.ts";
import type { ResultSlice } from "../../api/result.ts";
import type { Warning } from "./events.ts";
import type { Outline } from "./outline.ts";
import type { Page } from "./results.ts";

export interface SecretValue {
  uid: string;
  bytes: Buffer;
}

/** Where `bodyFrom` and `manifestsFrom` look. */
export interface Secrets {
  readonly namespace: string;
  /** Undefined if there is no such Secret or key. Throws InvalidCommand for one that no command may read. */
  read(source: SecretKeyRef): Promise<SecretValue | undefined>;
  /** The Secrets that the command line made to carry a command's content. */
  carriers(): Promise<{ name: string; createdAtMs: number }[]>;
  /** Any other Secret of that name is its owner's to keep. */
  deleteCarrier(name: string): Promise<void>;
}

export type CommandListener = (name: string, current?: Outline, previous?: Outline) => void;

/** Where an origin finds its commands, and keeps all that must outlive it. Reads see its own writes. */
export interface CommandStore {
  get(name: string): Outline | undefined;
  all(): Outline[];
  onChange(listener: CommandListener): void;
  /** What had that name just before this version was written. Undefined if nothing did, or that is forgotten. */
  previousVersion(object: ClusterController): Promise<ClusterController | undefined>;
  /** Compare-and-swap on the object as given. */
  saveRecord(object: ClusterController, record: string): Promise<void>;
  saveStatus(object: ClusterController, status: CommandStatus): Promise<void>;
  warn(object: ClusterController, warning: Warning): void;
  delete(command: Outline): Promise<void>;
  slices(runId: string): Promise<ResultSlice[]>;
  saveSlice(object: ClusterController, runId: string, page: Page): Promise<void>;
  /** Those of the object with this UID, but for those of the run given. */
  deleteSlices(uid: string, exceptRunId?: string): Promise<void>;
}
