/** Keeping a chart installed in one cluster, as a release of the real Helm. */

/** A chart made one cluster's own. */
export interface ChartGoal {
  releaseName: string;
  /** Of the release. It is made if it is missing. */
  namespace: string;
  /** A .tgz as `helm package` makes it, with its dependencies. */
  archive: Uint8Array;
  /** Documents of YAML or JSON with their placeholders filled in. A later one wins, as with `helm --values`. */
  values: readonly string[];
  /** Absent if no variant of this cluster has any. */
  patches?: ChartPatches | undefined;
}

export interface ChartPatches {
  /** Differs whenever `apply` would do something else, such as the patches as JSON with their placeholders filled in. */
  fingerprint: string;
  /**
   * Takes all that the chart rendered, hooks too, each object as JSON text, and gives what is to be installed. What the
   * chart rendered has no placeholders. What it throws fails the delivery before anything is applied.
   */
  apply(manifests: readonly string[]): string[];
}
