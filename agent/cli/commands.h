/* The agent's commands. Each takes the arguments after its name, and returns an exit status. */
#pragma once

int command_run(int argc, char **argv);
int command_check(int argc, char **argv);
int command_plan(int argc, char **argv);
int command_replay(int argc, char **argv);
int command_status(int argc, char **argv);
int command_top(int argc, char **argv);
