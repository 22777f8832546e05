/* usage: scenario [NAME right|wrong]. With no name, it lists the scenarios. */
#include "rig.h"

#include <stdio.h>
#include <string.h>

int main(int count, char **words)
{
    const struct scenario *lists[] = {order_scenarios, access_scenarios, host_scenarios};
    for (int i = 0; i < 3; i++) {
        for (const struct scenario *scenario = lists[i]; scenario->name; scenario++) {
            if (count < 3) {
                printf("%s %s\n", scenario->name, scenario->kind);
            } else if (strcmp(words[1], scenario->name) == 0) {
                open_rig();
                scenario->run(strcmp(words[2], "right") == 0);
                MUST(clFinish(first));
                MUST(clFinish(second));
                return 0;
            }
        }
    }
    return count < 3 ? 0 : 9;
}
