/** A daemon is active once it has its identity and its listener, whether or not it reaches its parent. */
export type Phase = "starting" | "standby" | "active" | "stopping";
