// Starts the page: the sign-in form without a token, and else the live views.
import { account, redeem } from './core/api.js';
import { forgetReadings, sweep } from './core/data.js';
import { follow } from './core/live.js';
import { forgetWanted, keepWanted, route, takeTicket } from './core/route.js';
import { forgetLocals, mount, redraw } from './core/screen.js';
import { shell } from './views/shell.js';
import { signInForm } from './views/signin.js';

let drawnFor = account.token;

function draw() {
  if (account.token !== drawnFor) {
    drawnFor = account.token;
    forgetReadings();
    forgetWanted();
  }
  follow(account.token);
  const view = account.token ? shell() : signInForm();
  sweep();
  return view;
}

function arrive(left) {
  const ticket = takeTicket(left);
  if (ticket) redeem(ticket);
  else if (!account.token) keepWanted();
}

addEventListener('hashchange', ({ oldURL }) => {
  const left = route(new URL(oldURL).hash);
  arrive(left);
  forgetLocals();
  redraw(() => {
    // Focus stays on a link that is still in sight, such as one of a list.
    const stays = document.activeElement !== document.body && document.activeElement.checkVisibility();
    if (!stays) document.querySelector('main')?.focus({ preventScroll: true });
    if (!stays || left.page !== route().page) scrollTo(0, 0);
  });
});
document.addEventListener('visibilitychange', () => follow(account.token));
// Times such as "2m ago" move on by themselves.
setInterval(redraw, 2000);

arrive();
mount(document.getElementById('app'), draw);
