import { messageOf, TroupeError } from "../../machines/error.ts";
import { type Beginning, type Dependencies, infoOf } from "./state.ts";

type State = Beginning<{ readonly dependencies?: Dependencies }>;

/** Connections and secrets cannot be stored, so they are made again whenever the run resumes. */
export const resolveDependencies = {
  name: "resolve_dependencies",
  derived: true,
  applies: ({ agent }: State): boolean => agent.dependencies !== undefined,
  async run(state: State): Promise<Pick<State, "dependencies">> {
    const resolve = async ([name, given]: [string, unknown]): Promise<[string, unknown]> => {
      try {
        return [name, typeof given === "function" ? await given(infoOf(state)) : given];
      } catch (cause) {
        throw new TroupeError("DEPENDENCY_FAILED", `The dependency "${name}" could not be made: ${messageOf(cause)}`, {
          cause,
        });
      }
    };
    return {
      dependencies: Object.fromEntries(await Promise.all(Object.entries(state.agent.dependencies ?? {}).map(resolve))),
    };
  },
};
