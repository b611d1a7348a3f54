import type { JSX } from "preact";
import { rememberToken } from "../api.ts";

export function SignIn({ onToken }: { onToken(): void }): JSX.Element {
  return (
    <main class="narrow">
      <form
        class="panel"
        onSubmit={(event) => {
          event.preventDefault();
          rememberToken(String(new FormData(event.currentTarget).get("token")).trim());
          event.currentTarget.reset();
          onToken();
        }}
      >
        <h1>Troupe Studio</h1>
        <p class="muted">
          This page has no valid token. Open the link that <code>troupe dev</code> printed, or paste the server's token.
        </p>
        <label class="field">
          <span>Token</span>
          <input name="token" type="password" required />
        </label>
        <footer>
          <button type="submit" class="primary">
            Open
          </button>
        </footer>
      </form>
    </main>
  );
}
