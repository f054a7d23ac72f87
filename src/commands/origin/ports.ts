import type { ClusterController, CommandStatus, SecretKeyRef } from "../../api/cluster-controller.ts";
import type { ResultSlice } from "../../api/result.ts";
import type { Fleet } from "../../tree/membership/fleet.ts";
import type { Page } from "./results.ts";

/** What a run sees of the world at one moment. */
export interface World {
  fleet: Fleet;
  nowMs: number;
  isReachable(cluster: string): boolean;
  /** Not only out of reach, but so for long enough to count. */
  isOffline(cluster: string): boolean;
}

export interface SecretValue {
  uid: string;
  bytes: Buffer;
}

/** Where `bodyFrom` and `manifestsFrom` look. */
export interface Secrets {
  readonly namespace: string;
  /** Undefined if there is no such Secret or key. Throws InvalidCommand for one that no command may read. */
  read(source: SecretKeyRef): Promise<SecretValue | undefined>;
}

export type CommandListener = (name: string, current?: ClusterController, previous?: ClusterController) => void;

/** Where an origin finds its commands, and keeps all that must outlive it. Reads see its own writes. */
export interface Archive {
  get(name: string): ClusterController | undefined;
  all(): ClusterController[];
  onChange(listener: CommandListener): void;
  /** Compare-and-swap on the object as given. */
  saveRecord(object: ClusterController, record: string): Promise<void>;
  saveStatus(object: ClusterController, status: CommandStatus): Promise<void>;
  delete(object: ClusterController): Promise<void>;
  slices(runId: string): Promise<ResultSlice[]>;
  saveSlice(object: ClusterController, runId: string, page: Page): Promise<void>;
  /** Those of the object with this UID, but for those of the run given. */
  deleteSlices(uid: string, exceptRunId?: string): Promise<void>;
}
