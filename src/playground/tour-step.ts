import type { ClusterStatus } from "../api/cluster.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Output } from "./child.ts";
import type { DaemonProcess } from "./daemon-process.ts";

/** A command as the user would type it, and why they would. */
export interface Step {
  says: string;
  command: [program: "clustercontroller" | "kubectl", ...args: string[]];
  /** Its standard input, which is shown as a here-document. */
  input?: string;
  /** What must come about first. */
  after?: () => Promise<unknown>;
}

/** A step that the playground takes itself, because the processes are its own. */
export interface Act {
  says: string;
  /** What the user would type for it, if that is short. */
  command?: string[];
  perform: () => Promise<unknown>;
}

export interface Stage {
  print: (text: string) => void;
  /** Runs the command with its output on the user's terminal. */
  run: (step: Step) => Promise<Output>;
  kubeconfigOf: (cluster: string) => string;
  daemonOf: (cluster: string) => DaemonProcess;
  /** Resolves once the root shows the cluster so. */
  untilShown: (cluster: string, status: Pick<ClusterStatus, "phase" | "parent">) => Promise<void>;
  /** Asks a cluster's API server until `complaint` finds nothing amiss. */
  poll: (cluster: string, complaint: (client: KubeClient) => Promise<string | undefined>) => Promise<void>;
}

/** kubectl, for another cluster than the root. */
export function kubectlIn({ kubeconfigOf }: Stage, cluster: string, ...args: string[]): Step["command"] {
  return ["kubectl", "--kubeconfig", kubeconfigOf(cluster), ...args];
}
