import type { Selectable } from "../../api/selector.ts";
import type { Report } from "../order.ts";
import type { Opening } from "./windows.ts";

/** One cluster of a rollout, at one moment. Those that cannot take the delivery, or are frozen, are none. */
export interface Site extends Selectable {
  /** Dialling: the origin has just started, and has yet to hear it. */
  reach: "InTouch" | "Dialling" | "Offline";
  /** The revision that its latest report names, whatever order that is about. */
  reported: number | undefined;
  /** Its report, if that is about the order that it was last given. */
  report: Report | undefined;
  timeZone: string;
  /** Undefined without windows. */
  opening: Opening | undefined;
}
