/** A median and its spread. Eight samples in ten lie between `p10` and `p90`. */
export interface Summary {
  median: number;
  p10: number;
  p90: number;
  /** In the order in which they were taken, so that drift shows. */
  samples: number[];
}

export function summarize(samples: readonly number[]): Summary {
  const sorted = samples.toSorted((a, b) => a - b);
  return {
    median: quantile(sorted, 0.5),
    p10: quantile(sorted, 0.1),
    p90: quantile(sorted, 0.9),
    samples: [...samples],
  };
}

/** Interpolates between the two nearest samples. */
function quantile(sorted: readonly number[], fraction: number): number {
  const position = (sorted.length - 1) * fraction;
  const below = sorted[Math.floor(position)];
  const above = sorted[Math.ceil(position)];
  if (below === undefined || above === undefined) throw new Error("there are no samples to summarize");
  return below + (above - below) * (position % 1);
}

/**
 * Samples the contenders in turn, so that a busy moment of the machine hits them alike.
 * Each round reverses their order, so that none always inherits another's leftover work.
 */
export async function interleave<Name extends string>(
  rounds: number,
  contenders: Record<Name, () => Promise<number>>,
): Promise<Record<Name, number[]>> {
  const names = Object.keys(contenders) as Name[];
  const samples = Object.fromEntries(names.map((name) => [name, [] as number[]])) as Record<Name, number[]>;
  for (let round = 0; round < rounds; round++) {
    for (const name of names) samples[name].push(await contenders[name]());
    names.reverse();
  }
  return samples;
}

/** Takes samples, one after another. */
export async function sample(rounds: number, take: () => Promise<number>): Promise<number[]> {
  return (await interleave(rounds, { take })).take;
}
