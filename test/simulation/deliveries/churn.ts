import { type Estate, MINUTE_MS } from "./estate.ts";
import { RemovalChecks } from "./removal-checks.ts";
import { differenceIn, unreadiness } from "./state-checks.ts";
import { Users } from "./users.ts";
import { selects } from "./wishes.ts";

/** Three Deliveries, which users change in every way during a storm. */
export async function churn(estate: Estate): Promise<void> {
  const { world, hub, names } = estate;
  const users = new Users(estate);
  const removals = new RemovalChecks(estate, users);
  const isFor = (name: string, cluster: string) => selects(users.wishes.latest(name), hub.factsOf(cluster));
  const differences = () => [
    ...names.map((cluster) => {
      const given = users.living.filter((name) => isFor(name, cluster));
      const editions = given.map((name) => users.wishes.latest(name).edition);
      return differenceIn(estate, cluster, editions, (key) => removals.isKept(cluster, key));
    }),
    ...users.wishes.names.map((name) =>
      users.living.includes(name)
        ? unreadiness(estate, name, names.filter((cluster) => isFor(name, cluster)).length)
        : hub.get(name) && `${name} is still being deleted`,
    ),
  ];

  // Some storms meet the first revision on its way.
  await estate.play(world.dice.pick([0, MINUTE_MS / 2]));
  await estate.storm(2 * MINUTE_MS, (during) => during(world.dice.between(8, 40), () => users.act()));
  await estate.settle(() => {
    users.tidy();
    return differences().find(Boolean);
  });
  await estate.checkRest();
  await estate.settle(() => differences().find(Boolean));
}
