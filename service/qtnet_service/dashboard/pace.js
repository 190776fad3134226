// Turn a flood of reasons to refresh into a steady pace that the service and the page can bear.

const SHORTEST_REST_MS = 500;
const LONGEST_REST_MS = 5000;

/** Give a function that asks for `work` to run. It rests twice as long as it worked. */
export function paced(work) {
  let wanted = false;
  let busy = false;
  return async () => {
    wanted = true;
    if (busy) return;
    for (busy = true; wanted;) {
      wanted = false;
      const began = performance.now();
      await work();
      const rest = Math.max(2 * (performance.now() - began), SHORTEST_REST_MS);
      await new Promise((resolve) => setTimeout(resolve, Math.min(rest, LONGEST_REST_MS)));
    }
    busy = false;
  };
}
